"""Statistical tests of a whole sampler, with stated false-alarm rates."""
