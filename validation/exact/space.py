"""The configurations of a model's discrete latent variables."""

from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.errors import InputError

from .sites import Unknown

Values = dict[str, NDArray[np.int64]]

_LONGEST_SHOWN = 100


class Space:
    """Every unmasked element of every latent site is a variable. Masked elements never change.

    A configuration is an array with an entry for each variable: its value, less the least that its
    site can take. Configurations are numbered in dictionary order: all zeros come first, and the
    last variable changes fastest.

    Attributes:
        sites: The latent sites, in the order of the declaration.
        sizes: How many values each variable has.
    """

    def __init__(self, sites: dict[str, Unknown], active: dict[str, NDArray[np.bool_]]) -> None:
        self.sites = sites
        lengths = [site.size for site in sites.values()]
        self._starts = np.cumsum([0, *lengths])
        masks = [active.get(name, np.ones(site.size, bool)) for name, site in sites.items()]
        self._widths = np.repeat([site.width for site in sites.values()], lengths).astype(int)
        self.positions = np.flatnonzero(np.concatenate([np.zeros(0, bool), *masks]))
        self.sizes = self._widths[self.positions]

    @cached_property
    def variables(self) -> list[tuple[str, int]]:
        """The site of each variable, and its flat position there."""
        elements = [(name, i) for name, site in self.sites.items() for i in range(site.size)]
        return [elements[position] for position in self.positions]

    @cached_property
    def size(self) -> int:
        """The number of configurations."""
        return prod(int(k) ** int(n) for k, n in zip(*np.unique_counts(self.sizes), strict=True))

    @cached_property
    def strides(self) -> NDArray[np.int64]:
        """How far a configuration's number moves when each variable rises by one."""
        return self.size // np.cumprod(self.sizes)

    def has_at_most(self, limit: int) -> bool:
        """Whether there are at most `limit` configurations, without working out a huge power."""
        return bool(np.log2(self.sizes).sum() < 64) and self.size <= limit

    def require_at_most(self, limit: int, purpose: str) -> None:
        """Refuse a problem that is too large."""
        if not self.has_at_most(limit):
            digits = np.log10(self.sizes).sum()
            size = f"{self.size:,}" if digits <= 15 else f"about 10^{digits:.0f}"
            raise InputError(
                f"Too large {purpose}: {len(self.sizes):,} latent variables have "
                f"{size} configurations, past the limit of {limit:,}. "
                "Use less data, or fewer values for each variable."
            )

    def configurations(self, numbers: Any = None) -> NDArray[np.int64]:
        """(..., variables) the configurations with these numbers, or all of them."""
        numbers = np.arange(self.size) if numbers is None else np.asarray(numbers)
        return numbers[..., None] // self.strides % self.sizes

    def neighbours(self, variable: int) -> NDArray[np.int64]:
        """(configurations, values) the number reached by setting this variable to each value."""
        numbers, stride, size = np.arange(self.size), self.strides[variable], self.sizes[variable]
        return (numbers - numbers // stride % size * stride)[:, None] + stride * np.arange(size)

    def alternatives(self, configuration: NDArray[Any], variable: int) -> NDArray[np.int64]:
        """(values, variables) the configuration with this variable set to each of its values."""
        result = np.tile(configuration, (self.sizes[variable], 1))
        result[:, variable] = np.arange(len(result))
        return result

    def elements(self, configurations: NDArray[Any]) -> NDArray[np.int64]:
        """(..., elements) a copy with the masked elements put back."""
        if len(self.positions) == len(self._widths):
            return np.array(configurations, np.int64)
        result = np.zeros((*configurations.shape[:-1], len(self._widths)), np.int64)
        result[..., self.positions] = configurations
        return result

    def values(self, configurations: NDArray[Any]) -> Values:
        """A fresh array for each site, in the site's shape, after any leading axes."""
        elements, leading = self.elements(configurations), configurations.shape[:-1]
        return {
            name: _from(site.low, elements[..., start : start + site.size], leading + site.shape)
            for (name, site), start in zip(self.sites.items(), self._starts.tolist(), strict=False)
        }

    def describe(self, configuration: NDArray[Any]) -> str:
        """Such as "s = [0, 1], z = [1]"."""
        return describe_values(self.values(configuration))

    def flatten(self, values: dict[str, Any]) -> NDArray[np.int64]:
        """The inverse of `values`."""
        if not self.sites:
            return np.zeros(0, np.int64)
        parts = []
        for name, site in self.sites.items():
            array = np.asarray(values.get(name, site.low - 1))
            leading = array.shape[: max(array.ndim - len(site.shape), 0)]
            allowed = range(site.low, site.low + site.width)
            if array.shape != leading + site.shape or not np.isin(array, allowed).all():
                raise InputError(
                    f"The values need {name!r} as an array of shape {site.shape} "
                    f"that holds whole numbers from {allowed[0]} to {allowed[-1]}."
                )
            parts.append(array.reshape(*leading, site.size).astype(np.int64) - site.low)
        return np.concatenate(parts, axis=-1)[..., self.positions]


def _from(low: int, elements: NDArray[np.int64], shape: tuple[int, ...]) -> NDArray[np.int64]:
    return (elements + low if low else elements).reshape(shape)


def describe_values(values: Values) -> str:
    """Every site and its values, on one line."""
    return ", ".join(f"{name} = {show_array(array)}" for name, array in values.items())


def show_array(array: NDArray[Any]) -> str:
    """An array on one line, without its middle if it is long."""
    if array.dtype.kind == "f":
        array = np.vectorize(lambda x: float(f"{x:.8g}"), otypes=[float])(array)
    if array.size <= _LONGEST_SHOWN:
        return str(array.tolist())
    return " ".join(np.array2string(array, separator=", ", threshold=_LONGEST_SHOWN).split())
