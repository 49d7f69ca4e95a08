"""Which figures changed between kernels or cases, and which changes are more than noise."""
