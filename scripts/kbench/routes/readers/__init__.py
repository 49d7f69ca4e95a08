"""Files that users bring: routing tables, through `read.table`, and traces of traffic."""
