"""Runs and verdicts in words, tables, CSV and JSON."""
