"""A run as the commands print it: as tables, CSV or JSON, a short answer or a profile."""
