"""The search for the best mode. No draw that is kept comes from it."""
