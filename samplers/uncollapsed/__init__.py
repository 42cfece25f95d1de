"""The kernel in pure JAX, which shares no conditional with the others."""
