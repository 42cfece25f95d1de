"""Enumeration, the derivation checker, sampler tests and convergence diagnostics."""

from sttm.model.lazy import lazy_names

_MODULE_OF = {
    "UnsupportedModelError": ".sites",
    "exact_posterior": ".enumeration",
}

__all__ = sorted(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
