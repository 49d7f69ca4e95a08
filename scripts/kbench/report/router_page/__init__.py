"""The part of the HTML report that says how many cores and how much memory a router needs."""
