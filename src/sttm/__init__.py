"""The state transition topic model: a hidden Markov chain over documents, with topics."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
