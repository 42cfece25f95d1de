"""Recover the fraction that a float stands for, where there plainly is one."""

from collections.abc import Collection
from fractions import Fraction
from math import exp, inf, isfinite, log, prod

# Past this, a fraction has thousands of digits, and takes long to work out.
MOST_EXACT_DRAWS = 500


def as_fraction(number: float, error: float = 4e-15) -> Fraction | None:
    """The simple fraction within this relative error, or None.

    Denominators are kept so small that an arbitrary number has about one chance in a thousand of
    lying this close to such a fraction.
    """
    if not isfinite(number):
        return None
    largest = max(1, int((1e-3 / (error * abs(number))) ** 0.5)) if abs(number) > 1e-15 else 1
    fraction = Fraction(number).limit_denominator(largest)
    return fraction if abs(fraction - number) <= error * abs(number) else None


def exact_power(log_base: float, times: float, error: float) -> Fraction | None:
    """exp(log_base)^times, if the base is plainly a fraction."""
    # Further out, any number lies that close to a whole one, or underflows to 0.
    in_range = log_base == -inf or -700 < log_base < log(1e-3 / error)
    few = times <= MOST_EXACT_DRAWS and times == int(times)
    base = as_fraction(exp(log_base), error) if in_range and few else None
    return None if base is None else base ** int(times)


def exact_product(factors: Collection[Fraction | None]) -> Fraction | None:
    known = [factor for factor in factors if factor is not None]
    return prod(known, start=Fraction(1)) if len(known) == len(factors) else None
