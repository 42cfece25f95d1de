"""Read the distribution that a parameter's conditional returns, and find its wrong argument."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist
from numpy.typing import NDArray

from ..exact.space import show_array
from .findings import Factor
from .points import Points
from .weights import UnusableError, Weights

Array = NDArray[np.float64]

# Where one side has no support, the other's density counts if its log is this near its largest.
NEGLIGIBLE = 25
_WRAPPERS = dist.Independent, dist.ExpandedDistribution, dist.MaskedDistribution


def read_density(result: Any, points: Points) -> Weights:
    """The log density of a returned distribution at each point."""
    if not isinstance(result, dist.Distribution):
        raise UnusableError(f"returned {result!r:.60}, not a NumPyro distribution.")
    shape, given = points.table.shape[1:], tuple(result.shape())
    if len(given) > len(shape) or any(
        a not in (1, b) for a, b in zip(given[::-1], shape[::-1], strict=False)
    ):
        raise UnusableError(
            f"returned a distribution of shape {given}, and the site has the shape {shape}. "
            "Return the distribution of the whole site."
        )
    values = np.concatenate(points)
    # NumPyro warns of a value outside the support, and here that is the question.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        logs = np.asarray(result.log_prob(values), float).reshape(len(values), -1).sum(axis=1)
        supported = np.asarray(result.support(values)).reshape(len(values), -1).all(axis=1)
    inside, outside = np.split(np.where(supported, logs, -np.inf), [len(points.table)])
    if not (inside < np.inf).all():
        raise UnusableError("returned a distribution whose density is NaN or infinite.")
    if inside.max() == -np.inf:
        raise UnusableError("returned a distribution whose density is 0 at every value tried.")
    if (outside > inside.max() - NEGLIGIBLE).any():
        raise UnusableError(
            "returned a distribution that reaches outside the site's support, as to "
            f"{show_array(points.outside[np.nanargmax(outside)])}. Truncate it."
        )
    return Weights(inside)


def unwrap(distribution: Any) -> Any:
    while isinstance(distribution, _WRAPPERS):
        distribution = distribution.base_dist
    return distribution


class _Family(NamedTuple):
    """An exponential family: its log density is linear in these statistics."""

    statistics: Callable[[Array], list[Array]]
    arguments: Callable[..., dict[str, Array]]  # from their coefficients


def _multivariate(linear: Array, quadratic: Array) -> dict[str, Array]:
    covariance = np.linalg.inv(-quadratic - np.swapaxes(quadratic, -1, -2))
    return {"loc": (covariance @ linear[..., None])[..., 0], "covariance_matrix": covariance}


_FAMILIES: dict[type, _Family] = {
    dist.Normal: _Family(
        lambda x: [x, x**2], lambda a, b: {"loc": -a / (2 * b), "scale": (-2 * b) ** -0.5}
    ),
    dist.Gamma: _Family(
        lambda x: [np.log(x), x], lambda a, b: {"concentration": a + 1, "rate": -b}
    ),
    dist.Exponential: _Family(lambda x: [x], lambda a: {"rate": -a}),
    dist.InverseGamma: _Family(
        lambda x: [np.log(x), 1 / x], lambda a, b: {"concentration": -a - 1, "rate": -b}
    ),
    dist.Dirichlet: _Family(lambda x: [np.log(x)], lambda a: {"concentration": a + 1}),
    dist.Beta: _Family(
        lambda x: [np.log(x), np.log1p(-x)],
        lambda a, b: {"concentration1": a + 1, "concentration0": b + 1},
    ),
    dist.MultivariateNormal: _Family(
        lambda x: [x, x[..., :, None] * x[..., None, :]], _multivariate
    ),
}


def compare_arguments(
    claimed: Any, table: Array, true: Array, tolerance: float
) -> tuple[dict[str, Factor], str | None]:
    """Each argument beside its true value, or else a sentence on the true family."""
    claimed = unwrap(claimed)
    own = type(claimed)
    if own in _FAMILIES and (arguments := _solve(own, table, true)):
        factors = {}
        for name, value in arguments.items():
            given = np.broadcast_to(np.asarray(getattr(claimed, name), float), value.shape)
            wrong = np.abs(given - value) > tolerance * (np.abs(value) + np.abs(value).mean())
            factors[name] = Factor(_rounded(given), _rounded(value), bool(wrong.any()))
        return factors, None
    for family in _FAMILIES:
        if arguments := _solve(family, table, true):
            listed = ", ".join(f"{k}={show_array(x)}" for k, x in arguments.items())
            return {}, f"The true conditional is {family.__name__}({listed})."
    return {}, f"The true conditional is no {own.__name__}." if own in _FAMILIES else None


@np.errstate(all="ignore")
def _solve(family: type, table: Array, true: Array) -> dict[str, Array] | None:
    """The arguments with which this family has the true log densities, if there are any."""
    if (family is dist.MultivariateNormal and table.ndim < 2) or not np.isfinite(true).all():
        return None
    # Far from 0, x and its square are all but proportional.
    centre = table.mean(axis=0) if family in (dist.Normal, dist.MultivariateNormal) else 0
    statistics = _FAMILIES[family].statistics(table - centre)
    design = np.hstack([x.reshape(len(x), -1) for x in statistics])
    design -= design.mean(axis=0)
    scales, target = design.std(axis=0), true - true.mean()
    if not np.isfinite(design / scales).all():
        return None
    solution, _, rank, _ = np.linalg.lstsq(design / scales, target, rcond=1e-11)
    solution /= scales
    if rank >= len(target) - 1 or np.abs(design @ solution - target).max() > 1e-7 * np.ptp(target):
        return None
    parts = np.split(solution, np.cumsum([x[0].size for x in statistics]))
    shaped = [part.reshape(x.shape[1:]) for part, x in zip(parts, statistics, strict=False)]
    try:
        arguments = _FAMILIES[family].arguments(*shaped)
    except np.linalg.LinAlgError:
        return None
    if "loc" in arguments:
        arguments["loc"] += centre
    signed = ("loc", "covariance_matrix")
    proper = all((x > 0).all() for name, x in arguments.items() if name not in signed)
    return {name: np.asarray(x) for name, x in arguments.items()} if proper else None


def _rounded(array: Array) -> tuple[float, ...]:
    """Without the digits that are only the solver's."""
    floor = 1e-11 * np.abs(array).max()
    return tuple(float(f"{x:.8g}") if abs(x) > floor else 0.0 for x in array.ravel())
