"""Data and constants, each with the NumPy code that makes it from the model's arguments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np


class UnreadableError(Exception):
    """What stands in the way of a derivation, as a sentence that lacks its subject, a site."""


@dataclass(frozen=True)
class Known:
    """Two are equal if the same code makes them.

    Attributes:
        template: The code, with {} for each operand. An argument or a constant has none.
        label: What the user's code called it where it was first seen, if anything.
        origin: Tells apart arguments and constants that share a label.
    """

    value: Any = field(compare=False)
    template: str = ""
    operands: tuple[Known, ...] = ()
    label: str = ""
    origin: Any = None

    @cached_property
    def is_constant(self) -> bool:
        return self.origin != "argument" and all(x.is_constant for x in self.operands)

    @cached_property
    def is_numeric(self) -> bool:
        if hasattr(self.value, "columns"):  # A DataFrame is taken by its columns.
            return False
        try:
            return np.asarray(self.value).dtype.kind in "biuf"
        except ValueError:  # A ragged list.
            return False

    @property
    def is_size(self) -> bool:
        """Whether it is the length of an axis."""
        return self.template.startswith(("len(", "np.shape("))

    def ancestry(self) -> Iterator[Known]:
        """All that it is made from, and then itself."""
        for operand in self.operands:
            yield from operand.ancestry()
        yield self


def constant(value: Any, label: str = "") -> Known:
    value = plain(value)
    is_small = isinstance(value, int | float | str | None)
    return Known(value, label=label, origin=(type(value), value) if is_small else id(value))


def computed(template: str, *operands: Known, label: str = "") -> Known:
    """Run the code, so that the value cannot differ from what the code gives."""
    scope = {f"_{n}": operand.value for n, operand in enumerate(operands)}
    value = eval(template.format(*scope), {"np": np}, scope)
    return Known(plain(value), template, operands, label)


def plain(value: Any) -> Any:
    """JAX arrays as NumPy's, and fractions and NumPy's scalars as Python's numbers."""
    if type(value).__module__.startswith("jax") and hasattr(value, "__array__"):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.dtype == object and value.size:
        return value.astype(float) if isinstance(value.flat[0], Fraction) else value
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        return value.item()
    return float(value) if isinstance(value, Fraction) else value


def literal(value: Any) -> str:
    """Code for a constant."""
    value = plain(value)
    if isinstance(value, np.ndarray):
        return f"np.array({literal(value.tolist())})"
    if isinstance(value, list | tuple):
        items = ", ".join(map(literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
    if isinstance(value, float):
        return re.sub("inf|nan", r"np.\g<0>", repr(value))
    if isinstance(value, int | str | range | None) or value is Ellipsis:
        return repr(value)
    if isinstance(value, np.dtype):
        return repr(value.name)
    raise UnreadableError(f"depends on a {type(value).__name__}, which cannot be written as code")
