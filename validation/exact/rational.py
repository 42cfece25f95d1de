"""Recover the fraction that a float stands for, where there plainly is one."""

from fractions import Fraction
from math import exp, inf, isfinite, log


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


def exp_as_fraction(log_number: float, error: float) -> Fraction | None:
    """`as_fraction` of a number that is known by its log."""
    if log_number == -inf:
        return Fraction(0)
    # Further out, any number lies that close to a whole one, or underflows to 0.
    return as_fraction(exp(log_number), error) if -700 < log_number < log(1e-3 / error) else None
