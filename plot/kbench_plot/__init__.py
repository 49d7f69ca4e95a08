"""Graphs and the report, from stored results. Only the commands import this package.

The interface is `kbench plot` and `kbench report`; no Python name here is public.
"""
