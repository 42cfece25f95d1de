"""Single-site updates of s and z, which run the functions of `conditionals.py`."""
