"""Route sets as numpy arrays: generated, modelled, and matched against addresses."""
