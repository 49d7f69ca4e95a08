"""Handing kernels to the workers of a Dask cluster, to be built and counted there."""
