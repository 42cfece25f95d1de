"""The exact posterior of a small NumPyro model: read its trace, collapse, enumerate."""
