"""The figures that open the HTML report, and its comparison with the 2017 articles."""
