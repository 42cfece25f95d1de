"""All that the checker takes from NumPyro's private API. `test_internals.py` fails if it moves."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import numpyro.distributions as dist

_lock = RLock()


def is_in_scan(site: dict[str, Any]) -> bool:
    return "_scan_current_index" in site["infer"]


@contextmanager
def allowing_zero_concentrations() -> Iterator[None]:
    """Let a Dirichlet give an outcome no weight, which NumPyro's check of arguments forbids."""
    with _lock:
        before = dist.Dirichlet.arg_constraints
        nonnegative = dist.constraints.independent(dist.constraints.nonnegative, 1)
        try:
            dist.Dirichlet.arg_constraints = {"concentration": nonnegative}
            yield
        finally:
            dist.Dirichlet.arg_constraints = before


def mask_of(distribution: dist.MaskedDistribution) -> Any:
    return distribution._mask
