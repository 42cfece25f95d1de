"""Functions that derived code calls. Each is copied into a module, or compiled into a kernel."""

import math
from typing import Any

import numpy as np


def log(x: float) -> float:
    return math.log(x) if x > 0 else -math.inf


def log_power(x: float, n: float) -> float:
    return n * log(x) if n else 0.0


def log_rising(x: float, n: float) -> float:
    """The log of x (x + 1) ... (x + n - 1)."""
    if n <= 0:
        return 0.0
    if n == 1 or x <= 0:
        return log(x)
    return math.lgamma(x + n) - math.lgamma(x)


def log_normal(x: float, mean: float, variance: float) -> float:
    return -((x - mean) ** 2 / variance + math.log(2 * math.pi * variance)) / 2


def log_student(x: float, degrees: float, centre: float, squared_scale: float) -> float:
    width, half = degrees * squared_scale, (degrees + 1) / 2
    constant = math.lgamma(half) - math.lgamma(degrees / 2) - math.log(math.pi * width) / 2
    return constant - half * math.log1p((x - centre) ** 2 / width)


def log_det(matrix: Any) -> float:
    return 2 * np.log(np.diag(np.linalg.cholesky(matrix))).sum()


def quadratic(matrix: Any, vector: Any) -> float:
    return (vector * np.linalg.solve(matrix, vector)).sum()


def updated(array: Any, key: Any, value: Any, how: Any) -> Any:
    """JAX's `array.at[key].add(value)` and its kin."""
    array = np.array(array)
    if how == "set":
        array[key] = value
    else:
        getattr(np, {"min": "minimum", "max": "maximum"}.get(how, how)).at(array, key, value)
    return array


def by_factor(weigh: Any, *shape: int) -> dict[str, Any]:
    """Each factor's weights, for every value."""
    rows = [weigh(*value) for value in np.ndindex(shape)]
    return {name: np.reshape([row[name] for row in rows], shape) for name in rows[0]}


def from_logs(weigh: Any, *shape: int) -> Any:
    """The weight of every value, scaled so that the largest is 1."""
    logs = np.reshape([sum(weigh(*value).values()) for value in np.ndindex(shape)], shape)
    return np.exp(logs - logs.max())
