"""A router's snapshot: reading its files, changing one thing in it, and rebuilding it."""
