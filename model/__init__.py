"""The corpus, the NumPyro model, count tables, simulation and the likelihood of new data."""

from sttm.model.lazy import lazy_names

_MODULE_OF = {
    "Corpus": ".corpus",
    "Counts": ".counts",
    "InputError": ".errors",
    "Parameters": ".parameters",
    "Priors": ".parameters",
    "STTM": ".declaration",
    "marginal_model": ".marginal",
    "simulate": ".simulation",
}

__all__ = sorted(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
