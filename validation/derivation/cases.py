"""A case is the tuple of a model's arguments: how cases are read, shrunk and written down.

A model or a type of data teaches the checker more by registering with the dispatching functions.
"""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import singledispatch
from inspect import signature
from itertools import zip_longest
from typing import Any

import numpy as np

from sttm.model.errors import InputError

from ..exact.user_code import blaming

Case = tuple[Any, ...]

brief = reprlib.Repr()
brief.maxlist = brief.maxtuple = brief.maxdict = 16
brief.maxother = brief.maxstring = 80


@singledispatch
def default_cases(model: Any, seed: int) -> list[Case]:
    """The cases to use when none are given."""
    raise InputError(
        "Give cases: a list with a tuple of the model's arguments for each small data set. "
        "For a model with no arguments, that is [()]."
    )


@singledispatch
def smaller(argument: Any) -> Iterable[Any]:
    """The argument with part of it removed, the largest cuts first."""
    return ()


@singledispatch
def as_data(argument: Any) -> Any:
    """The argument as nested lists and numbers, where it can be."""
    if type(argument) in (list, tuple):
        return [as_data(item) for item in argument]
    return argument.tolist() if hasattr(argument, "tolist") else argument


@singledispatch
def describe(argument: Any, name: str | None) -> str:
    """The argument on one line, cut short if it is long."""
    return (f"{name} = " if name else "") + brief.repr(as_data(argument))


def describe_case(args: Case, names: Sequence[str]) -> str:
    pairs = zip_longest(args, names[: len(args)])
    return ", ".join(describe(*pair) for pair in pairs) or "no arguments"


def smaller_cases(args: Case) -> Iterator[Case]:
    """The case with one argument cut down."""
    for position, argument in enumerate(args):
        before, after = args[:position], args[position + 1 :]
        # Another array may be tied to this argument, with a row for each of its items.
        if all(map(np.isscalar, before + after)):
            yield from ((*before, part, *after) for part in smaller(argument))


def read_cases(model: Any, cases: Any) -> list[Case]:
    """What the user gave, as a list of cases that fit the model."""
    if not isinstance(cases, Iterable) or isinstance(cases, str | Mapping):
        raise InputError(f"cases must be a list of argument tuples, not {type(cases).__name__}.")
    with blaming("Listing the cases"):
        result = [tuple(case) if isinstance(case, tuple | list) else (case,) for case in cases]
    if not result:
        raise InputError("cases is empty, so there is nothing to check on.")
    for number, args in enumerate(result if callable(model) else ()):
        try:
            signature(model).bind(*args)
        except TypeError as error:
            raise InputError(
                f"Case {number} does not fit the model: {error}. A case is the tuple of the "
                "model's arguments. For one argument, write (data,)."
            ) from error
    return result
