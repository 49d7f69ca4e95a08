"""What takes readings in a lab. An instrument knows nothing of how the kernel was booted."""
