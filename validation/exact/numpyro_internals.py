"""All that the checker takes from NumPyro's private API. `test_internals.py` fails if it moves."""

from typing import Any

import numpyro.distributions as dist


def is_in_scan(site: dict[str, Any]) -> bool:
    return "_scan_current_index" in site["infer"]


def mask_of(distribution: dist.MaskedDistribution) -> Any:
    return distribution._mask
