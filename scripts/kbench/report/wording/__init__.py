"""Numbers, names and sentences that the terminal, the graphs and the HTML page share."""
