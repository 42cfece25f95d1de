"""Derive a model's sampler, and check it against enumeration before anyone sees it."""
