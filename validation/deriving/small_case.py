"""Cut real data down to a case on which derived code can be checked."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from itertools import islice
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from sttm.model.errors import InputError
from sttm.samplers.symbolic.collapsed import Collapsed
from sttm.samplers.symbolic.evaluating import shape_of
from sttm.samplers.symbolic.known import plain
from sttm.samplers.symbolic.vetting import vet

from ..derivation.cases import Case, axis_lengths, cut_axis, smaller

# Three in a row show a first, a middle and a last position.
_FEWEST, _ENOUGH, _SMALL_TABLES = 3, 8, 1000
_MOST_CUTS = 8


class Sized(NamedTuple):
    variables: int
    cells: int
    args: Case


def small_case(model: Callable[..., Any], args: Case, whole: Collapsed) -> Sized:
    """As few variables as can be had down to about eight, with every site still there."""
    fewest = {name: min(_FEWEST, size) for name, size in _sizes(whole).items()}

    def measure(candidate: Case) -> Iterator[Sized]:
        with suppress(InputError):
            found = Collapsed(model, candidate)
            vet(found)
            sizes, is_alike = _sizes(found), found.declaration.assumed == whole.declaration.assumed
            if is_alike and all(sizes.get(name, 0) >= least for name, least in fewest.items()):
                yield Sized(sum(sizes.values()), _cells(found), candidate)

    best = Sized(sum(_sizes(whole).values()), _cells(whole), args)
    while best.variables > _ENOUGH or best.cells > _SMALL_TABLES:
        measured = (x for candidate in _nested_candidates(best.args) for x in measure(candidate))
        # Once the variables are few enough, only the tables may shrink.
        allowed = (x for x in measured if best.variables > _ENOUGH or x.variables == best.variables)
        if not (better := next((x for x in allowed if x[:2] < best[:2]), None)):
            break
        best = better
    return best


def fullness(model: Callable[..., Any], args: Case) -> tuple[int, int]:
    """How much of the model a case shows: its sites, and then its variables."""
    collapsed = Collapsed(model, args)
    return len(collapsed.sites), sum(_sizes(collapsed).values())


def _sizes(collapsed: Collapsed) -> dict[str, int]:
    return {name: prod(shape_of(site.indices)) for name, site in collapsed.latents.items()}


def _cells(collapsed: Collapsed) -> int:
    return sum(prod(shape_of(table.axes)) for table in collapsed.tables)


def _nested_candidates(args: Case) -> Iterator[Case]:
    """Arrays and sizes are cut wherever they are: in a dict, a record or a data frame."""
    leaves: list[Any] = []
    _mapped(args, lambda leaf: leaves.append(leaf) or leaf)  # type: ignore[func-returns-value]
    for candidate in map(iter, _candidates(tuple(leaves))):
        with suppress(TypeError, ValueError):  # A record may check its own fields.
            yield _mapped(args, lambda _, new=candidate: next(new))


def _mapped(tree: Any, change: Callable[..., Any]) -> Any:
    kind = type(tree)
    if isinstance(tree, tuple):
        return getattr(kind, "_make", kind)(_mapped(x, change) for x in tree)
    if kind is dict or hasattr(kind, "columns"):
        return kind({key: _mapped(tree[key], change) for key in tree.keys()})  # noqa: SIM118
    if hasattr(tree, "to_numpy"):  # A Series.
        return kind(change(tree.to_numpy()))
    if (is_dataclass(tree) or kind is SimpleNamespace) and kind not in smaller.registry:
        names = [x.name for x in fields(tree) if x.init] if is_dataclass(tree) else vars(tree)
        return kind(**{name: _mapped(getattr(tree, name), change) for name in names})
    return change(plain(tree))


def _candidates(args: Case) -> Iterator[Case]:
    """The derivation holds for any data, so values may be changed as well as dropped."""
    numbers = [x for x in args if type(x) is int]
    for length in sorted({*numbers, *(n for x in args for n in axis_lengths(x))}, reverse=True):
        for kept in dict.fromkeys(
            n for n in (length // 16, (length + 1) // 2, length - 1) if 2 <= n < length
        ):
            cut = tuple(cut_axis(x, x, length, np.arange(length) < kept) for x in args)
            yield cut
            yield tuple(x % kept if _are_ids(x) and kept <= x.max() < length else x for x in cut)
    for n, argument in enumerate(args):
        parts = (
            [np.unique(argument, return_inverse=True)[1]]
            if _are_ids(argument)
            else islice(smaller(argument), _MOST_CUTS)
        )
        yield from ((*args[:n], part, *args[n + 1 :]) for part in parts)


def _are_ids(argument: Any) -> bool:
    return (
        hasattr(argument, "dtype")
        and argument.dtype.kind in "iu"
        and argument.ndim > 0
        and argument.size > 0
        and argument.min() >= 0
    )
