"""From a NumPyro model to formulas that hold at every size. Start at `collapsed.py`."""
