"""Probabilities that are products of cells, such as v_k Π_{j<k} (1 - v_j) from breaking a stick.

If p = c Π x^m (1 - x)^n, then x ∂log p / ∂x = m - n x / (1 - x). Where x is tiny, that gives m.
At a random x it gives n, which is then a whole number only if p is such a product.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..sites import Reading


def read_products(
    readings: Sequence[Reading], points: Sequence[Any], sources: list[str]
) -> tuple[Any, Any, Any]:
    """Each draw's powers (all m, then all n), its log c, and whether it is such a product.

    `readings` and `points` each hold the plain run and then the random one.
    """
    key = "logits" if "logits" in readings[0] else "probs"
    logs, slopes = [], []
    with np.errstate(all="ignore"):
        for reading, x in zip(readings, points, strict=True):
            slope = x * np.concatenate([reading[f"slope of {name}"] for name in sources], axis=-1)
            logs.append(reading[key] if key == "logits" else np.log(reading[key]))
            slopes.append(slope if key == "logits" else slope / reading[key][..., None])
        m = np.rint(slopes[0])
        n = (m - slopes[1]) * (1 - points[1]) / points[1]
        found = ((np.abs(n - np.rint(n)) < 1e-7) & (m >= 0) & (n > -0.5)).all(axis=-1)
        powers = np.concatenate([m, np.rint(n)], axis=-1)
        plain, constants = (
            log - powers @ np.log(np.concatenate([x, 1 - x]))
            for log, x in zip(logs, points, strict=True)
        )
        # The tiny point loses digits to cancellation, so this is only a check of the slopes.
        found &= np.abs(plain - constants) < 1e-5
        found = found & (np.abs(readings[1]["total"] - (key == "probs")) < 1e-12)
    found &= powers.any(axis=-1)
    powers = np.where(found[..., None], powers, 0).astype(np.int64)
    return powers, np.where(np.abs(constants) < 1e-8, 0, constants), found
