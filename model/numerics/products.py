"""Products of many probabilities, one for each state, that neither underflow nor lose digits.

A product is held as a mantissa and a power of two. Unlike a sum of logs, that keeps a relative
error near 1e-14 over 10,000 tokens, and needs no `exp`.
"""

import numpy as np
from numpy.typing import NDArray

from .compiling import inlined
from .simd import (
    WIDTH,
    Lanes,
    exponent,
    larger,
    largest,
    load,
    mantissa,
    power_of_two,
    repeated,
    store,
)

# With no transition rarer than this, a state that underflows in the filter cannot matter later.
SMALLEST_PROBABILITY = 1e-100
# The rows of a table of products.
VALUE, POWER = 0, 1


@inlined
def multiply(value: Lanes, power: Lanes, factor: Lanes) -> tuple[Lanes, Lanes]:
    """value * 2^power * factor, in the same form. A factor of 0 counts as about 1e-308."""
    product = value * factor
    return mantissa(product), power + exponent(product)


@inlined
def share_power(products: NDArray[np.float64]) -> float:
    """Rescale the values to the largest product's power of two, and return that power."""
    highest = repeated(-np.inf)
    for first in range(0, products.shape[1], WIDTH):
        highest = larger(highest, load(products, POWER, first))
    shared = largest(highest)
    for first in range(0, products.shape[1], WIDTH):
        scale = power_of_two(load(products, POWER, first) - shared)
        store(products, VALUE, first, load(products, VALUE, first) * scale)
    return shared
