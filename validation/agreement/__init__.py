"""Matching the labels of draws and chains, and whether they found the same things."""

from .states import adjusted_rand_index as adjusted_rand_index
