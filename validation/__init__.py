"""Enumeration, the derivation checker, sampler tests and convergence diagnostics."""

import lazy_loader

from .this_model import corpora  # noqa: F401  Registers this model with the generic checker.

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
