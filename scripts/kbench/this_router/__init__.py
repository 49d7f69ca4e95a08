"""Measuring and saving the router that kbench runs on. It is not changed, and no lab boots."""
