"""What the graphs show: their rows, captions, fitted slopes and trees. kbench_plot draws them."""
