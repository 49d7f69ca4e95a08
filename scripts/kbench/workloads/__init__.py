"""What a lab can measure. `registry` lists the workloads, and `base` says what one declares."""
