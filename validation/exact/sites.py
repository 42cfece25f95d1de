"""One site of a NumPyro trace, as the checker sees it."""

from math import prod
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpy.typing import NDArray

from .numpyro_internals import mask_of

# People write -1e10 or -1e30 for log 0, in the sites that take logs. Any other density is real.
LARGEST_LOG = 1e8

# The arrays that the joint needs from a site, by name.
Reading = dict[str, Any]


class Unknown(NamedTuple):
    """A site with no observed value: a parameter, or discrete latent variables."""

    shape: tuple[int, ...]
    kind: str  # "discrete", or a value in some family's KINDS
    width: int  # values of each variable, or the length of a parameter's event
    masked: bool
    low: int = 0  # the least value of a variable

    @property
    def size(self) -> int:
        return prod(self.shape)


class Site(NamedTuple):
    """A site's distribution, from under plates, masks and `to_event`."""

    base: Any
    mask: Any  # True, or an array that broadcasts against the batch of `base`
    shape: tuple[int, ...]  # of all its draws, with the event
    value: Any

    @classmethod
    def unwrap(cls, message: dict[str, Any]) -> Site:
        fn, value = message["fn"], message["value"]
        shape = tuple(message["kwargs"].get("sample_shape", ())) + tuple(fn.shape())
        if value is not None:
            value = jnp.asarray(value)
            shape = jnp.broadcast_shapes(tuple(fn.shape()), value.shape)
        return cls(*_under_wrappers(fn), shape, value)


def _under_wrappers(fn: Any) -> tuple[Any, Any]:
    mask: Any = True
    while True:
        if type(fn) is dist.MaskedDistribution:
            mask = mask_of(fn) if mask is True else jnp.logical_and(mask, mask_of(fn))
        elif type(fn) is dist.Independent:
            if mask is not True:
                mask = jnp.reshape(mask, jnp.shape(mask) + (1,) * fn.reinterpreted_batch_ndims)
        elif type(fn) is not dist.ExpandedDistribution:
            return fn, mask
        fn = fn.base_dist


def is_count(value: Any, most: float = np.inf) -> Any:
    return (value >= 0) & (value <= most) & (value == value.astype(int))


def rule_out(logs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Put -inf for any stand-in for it."""
    return np.where(logs <= -LARGEST_LOG, -np.inf, logs)
