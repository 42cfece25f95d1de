"""Weights over the values of one variable: normalised, compared, and shown as fractions."""

from collections.abc import Sequence
from fractions import Fraction
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.validation.rational import as_fraction

Probabilities = tuple[Fraction | float, ...]

# The first covers a constant that was once rounded to float32, of which no other sign is left.
TOLERANCE, FLOAT32_TOLERANCE = 1e-6, 1e-4
# A larger error does not pass, even where rounding could explain it.
LARGEST_ROUNDING = 3e-3
UNDECIDED = (
    "Underflow or rounding could hide an error. Return log weights in float64, "
    "with log_weights=True, or use less extreme data."
)


class Weights(NamedTuple):
    """Unnormalised weights as logs, and as fractions too where those are known."""

    logs: Sequence[float] | NDArray[np.float64]
    exact: Sequence[Fraction] | None = None


def normalise(logs: Any) -> NDArray[np.float64]:
    """Log probabilities from log weights, along the last axis. NaN where every weight is 0."""
    with np.errstate(invalid="ignore"):
        shifted = logs - np.max(logs, axis=-1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def log_errors(claimed: NDArray[Any], true: NDArray[Any]) -> NDArray[np.float64]:
    """|log claimed probability - log true probability|, from log weights along the last axis."""
    p, q = normalise(claimed), normalise(true)
    with np.errstate(invalid="ignore"):
        return np.where(p == q, 0, np.abs(p - q))


def beyond_rounding(
    claimed: NDArray[Any], true: NDArray[Any], tolerance: float, epsilon: float, lossy: Any
) -> NDArray[np.bool_]:
    """Where rounding cannot explain `log_errors`. `lossy` marks the rows that underflowed."""
    p, q = np.exp(normalise(claimed)), np.exp(normalise(true))
    errors, is_zero = log_errors(claimed, true), np.isneginf(claimed)
    # One minus the others is known only to within epsilon, and is either 0 or about that large.
    cancelled = (np.abs(p - q) <= 4 * epsilon) & ((p > epsilon / 8) | np.isinf(errors))
    underflowed = lossy[:, None] & (is_zero | (errors < 1))
    return ~((errors <= tolerance) | cancelled | underflowed)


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
