"""The `kbench` command and its subcommands.

Each subcommand imports what it needs only when it runs. That keeps start-up short, and lets those
that only read files work on systems that lack Linux's libraries.
"""
