"""Weights over the values of one variable: normalised, compared, and shown as fractions."""

from collections.abc import Sequence
from fractions import Fraction
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.validation.rational import as_fraction

Probabilities = tuple[Fraction | float, ...]

TOLERANCE, FLOAT32_TOLERANCE = 1e-9, 1e-4


class Weights(NamedTuple):
    """Unnormalised weights as logs, and as fractions too where those are known."""

    logs: Sequence[float] | NDArray[np.float64]
    exact: Sequence[Fraction] | None = None


def normalise(logs: Any) -> NDArray[np.float64]:
    """Log probabilities from log weights, along the last axis. NaN where every weight is 0."""
    with np.errstate(invalid="ignore"):
        shifted = logs - np.max(logs, axis=-1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def differ(claimed: NDArray[Any], true: NDArray[Any], tolerance: float) -> NDArray[np.bool_]:
    """Whether two sets of log weights give different probabilities, along the last axis.

    The tolerance is relative, so that an error in a small probability counts. The small absolute
    allowance is for a probability that was computed as one minus the others.
    """
    p, q = np.exp(normalise(claimed)), np.exp(normalise(true))
    floor = tolerance * (1e-2 if tolerance >= FLOAT32_TOLERANCE else 1e-5)
    return ~(np.abs(p - q) <= tolerance * np.maximum(p, q) + floor).all(axis=-1)


def probabilities(factors: Sequence[Weights], low_precision: bool) -> Probabilities:
    """The normalised product of factors: fractions if they can be recovered, or else floats."""
    error = 3e-7 if low_precision else 1e-13
    exact = [factor.exact or _recover(factor.logs, error) for factor in factors]
    if all(exact):
        weights = [prod(column) for column in zip(*filter(None, exact), strict=True)]
        return tuple(Fraction(weight, sum(weights)) for weight in weights)
    logs = sum(np.asarray(factor.logs) for factor in factors)
    return tuple(_recover(logs, error) or np.exp(normalise(logs)).tolist())


def _recover(logs: Any, error: float) -> list[Fraction] | None:
    logs = normalise(np.asarray(logs))
    found = [as_fraction(p, error) for p in np.exp(logs).tolist()]
    fractions = [fraction for fraction in found if fraction is not None]
    underflowed = fractions.count(Fraction(0)) > np.isneginf(logs).sum()
    complete = len(fractions) == len(found) and sum(fractions) == 1
    return fractions if complete and not underflowed else None
