"""The parts that a model is made of, a file each. `part.py` says what a part is."""
