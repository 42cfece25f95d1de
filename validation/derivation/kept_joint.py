"""The joint with some parameters kept, and the others integrated out.

A kept parameter is observed, at a row of a table that a new discrete site chooses. The checker of
collapsed samplers then covers it as it stands, and asks no conjugacy of it.
"""

from collections.abc import Callable, Collection
from functools import partial
from math import prod
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.primitives import Messenger

from sttm.model.errors import UnsupportedModelError

from ..exact.collapsing import CollapsedJoint
from .densities import unwrap
from .points import Points


class OneElement(NamedTuple):
    """A parameter that is kept, but for one place along its leading axes, which have this shape.

    Its point site chooses both: it holds the point, plus the place times the number of points.
    """

    parameter: str
    shape: tuple[int, ...]


def point_site(parameter: str) -> str:
    return f"point of {parameter}"


def keep_parameters(
    model: Callable[..., Any],
    args: tuple[Any, ...],
    points: dict[str, Points],
    integrated: Collection[str] = (),
    partly: OneElement | None = None,
) -> CollapsedJoint:
    """The joint with these parameters integrated out. Its first variables pick the points."""
    return CollapsedJoint(partial(_at_points, model, points, set(integrated), partly), args)


def _at_points(
    model: Any, points: dict[str, Points], integrated: set[str], partly: Any, *args: Any
) -> None:
    kept = {}
    for name, (table, _) in points.items():
        places = prod(partly.shape) if partly and name == partly.parameter else 0
        choices = dist.Categorical(logits=jnp.zeros(len(table) * max(places, 1)))
        place, row = jnp.divmod(numpyro.sample(point_site(name), choices), len(table))
        if places:
            free = (jnp.arange(places) == place).reshape(partly.shape)
            model = _Spliced(model, name, free, jnp.asarray(table)[row])
        elif name not in integrated:
            kept[name] = jnp.asarray(table)[row]
    handlers.condition(model, kept)(*args)


class _Spliced(Messenger):
    """The model sees kept values, except where a site is `free`. The rest of it goes unused."""

    def __init__(self, model: Any, site: str, free: Any, kept: Any) -> None:
        super().__init__(model)
        self._site, self._free, self._kept = site, free, kept

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or msg["name"] != self._site:
            return
        logs = unwrap(msg["fn"]).log_prob(self._kept)
        if logs.ndim < self._free.ndim:
            raise UnsupportedModelError(self._site, "has elements that are not independent.")
        numpyro.factor(f"rest of {self._site}", self._where_free(0.0, logs).sum())
        msg["value"] = self._where_free(msg["value"], self._kept)

    def _where_free(self, chosen: Any, other: Any) -> Any:
        free = self._free.reshape(self._free.shape + (1,) * (other.ndim - self._free.ndim))
        return jnp.where(free, chosen, other)
