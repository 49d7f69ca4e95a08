"""Puts stored measurements into words, tables, CSV and JSON.

A run is all that one command measured. A point is one scenario with one family, one table size and
one set of parameters. A lab is a kernel that was booted to measure a point, and a row is one metric
of one point, summarised over all its boots. A pattern is a way to choose destinations.

Each folder here is one thing that is made, except `wording/`, which they all share.
"""
