"""Recover the fraction that a float stands for, where there plainly is one."""

from fractions import Fraction
from math import isfinite


def as_fraction(number: float, error: float = 4e-15) -> Fraction | None:
    """The simple fraction within this relative error, or None.

    Denominators are kept so small that an arbitrary number has about one chance in a thousand of
    lying this close to such a fraction.
    """
    if not isfinite(number):
        return None
    if number == 0:
        return Fraction(0)
    largest = max(1, int((1e-3 / (error * abs(number))) ** 0.5)) if abs(number) > 1e-15 else 1
    fraction = Fraction(number).limit_denominator(largest)
    return fraction if abs(fraction - number) <= error * abs(number) else None
