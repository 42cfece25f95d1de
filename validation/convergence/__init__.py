"""The verdict on a run, from ArviZ's diagnostics of label-free quantities."""

from .libraries import load_arviz as load_arviz
