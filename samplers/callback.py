"""Call out of JAX, and bring arrays back in the precision that they were asked for in."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import jax
import numpy as np


def call_out(
    function: Callable[..., Mapping[str, Any]],
    results: Mapping[str, tuple[tuple[int, ...], Any]],
    *args: Any,
) -> dict[str, jax.Array]:
    """`results` has the shape and the type, of 32 or 64 bits, of each array that it returns.

    `jax.enable_x64()` holds for one thread, and JAX may narrow a callback's results on another.
    So they cross as 32-bit words.
    """

    def as_words(*values: Any) -> dict[str, Any]:
        found = function(*values)
        return {
            name: np.ravel(found[name]).astype(dtype).view(np.uint32)
            for name, (_, dtype) in results.items()
        }

    expected = {
        name: jax.ShapeDtypeStruct((prod(shape) * np.dtype(dtype).itemsize // 4,), np.uint32)
        for name, (shape, dtype) in results.items()
    }
    words = jax.pure_callback(as_words, expected, *args, vmap_method="sequential")
    return {
        name: words[name].view(dtype).reshape(shape) for name, (shape, dtype) in results.items()
    }
