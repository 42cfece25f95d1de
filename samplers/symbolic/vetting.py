"""Refuse data that the model cannot be run on, as NumPyro's own checks would."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from sttm.model.errors import InputError

from . import expressions as ex
from .collapsed import Collapsed
from .evaluating import OutOfRangeError, evaluate, grid, locate, shape_of, size_of
from .names import Names
from .sites import COUNTED
from .tables import Table

MAX_CELLS = 2**30
_POSITIVE = ("concentration0", "concentration1", "scale")
_NOT_NEGATIVE = ("concentration", "rate", "probs", "total_count")


@contextmanager
def naming_indices(site: str, names: Names) -> Iterator[None]:
    try:
        yield
    except OutOfRangeError as error:
        owner, axis, index, size = error.args
        name = owner.names[0].partition("_")[2] if isinstance(owner, Table) else names.of(owner)
        raise InputError(
            f"Site {site!r} reaches position {index} on axis {axis} of {name}, which runs from 0 "
            f"to {size - 1}. Check the data against the model's sizes."
        ) from None


def vet(collapsed: Collapsed) -> None:
    """Look at every number that a site reads, with each latent site at its least value."""
    least: Any = {
        site.variable: np.broadcast_to(size_of(site.variable.low), shape_of(site.indices))
        for site in collapsed.latents.values()
        if site.variable
    }
    for table in collapsed.tables:
        if (cells := prod(shape := shape_of(table.axes))) > MAX_CELLS:
            raise InputError(
                f"The table {table.names[0]} would have {cells:,} cells, past the limit of "
                f"{MAX_CELLS:,}."
            )
        for draws in table.draws:
            with naming_indices(draws.site, collapsed.names):
                scope = least | grid(draws.indices)
                locate(table, draws.cell, shape, scope, evaluate(draws.guard, scope))
    for site in collapsed.sites:
        named = site.arguments | ({} if site.variable else {"value": site.value})
        for name, expr in named.items():
            if ex.mentions(expr, "parameter"):
                continue
            indices: list[Any] = [
                *site.indices,
                *[site.outcome] * bool(site.outcome and ex.mentions(expr, site.outcome)),
            ]
            with naming_indices(site.name, collapsed.names):
                scope = least | grid(indices)
                used = evaluate(site.mask, scope)
                values = np.asarray(evaluate(expr, scope, used), float)
            width = (
                size_of(site.outcome.args[0])
                if site.outcome and site.law == "Categorical"
                else 2
                if site.law == "Bernoulli"
                else np.inf
            )
            if (wrong := used & ~_allowed(site.law, name, values, width)).any():
                place = np.unravel_index(wrong.argmax(), wrong.shape)
                where = f" at {[int(n) for n in place]}" if wrong.size > 1 else ""
                raise InputError(
                    f"Site {site.name!r} has the {name} "
                    f"{np.broadcast_to(values, wrong.shape)[place]:g}{where}, which a {site.law} "
                    "cannot have."
                )


def _allowed(law: str, name: str, values: Any, width: float) -> Any:
    if name == "value" and law in COUNTED and law != "DiscreteUniform":
        return (values >= 0) & (values < width) & (values == np.floor(values))
    if name in ("logits", "log_factor"):
        return values < np.inf
    if name in _POSITIVE or law in ("Gamma", "InverseGamma"):
        return np.isfinite(values) & (values > 0)
    return np.isfinite(values) & (
        (values >= 0) | (name not in _NOT_NEGATIVE and law != "Exponential")
    )
