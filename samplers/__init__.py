"""The conditionals, and the kernels built on them."""

from sttm.model.lazy import lazy_names

_MODULE_OF = {
    "BlockedGibbs": ".kernels",
    "CollapsedGibbs": ".kernels",
    "ReferenceGibbs": ".kernels",
    "UncollapsedGibbs": ".uncollapsed",
    "state_conditional": ".factors",
    "topic_conditional": ".factors",
}

__all__ = sorted(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
