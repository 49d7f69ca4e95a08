"""The machine that kbench runs on: its paths, processes, CPUs, packages and downloads."""
