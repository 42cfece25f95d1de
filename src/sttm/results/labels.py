"""The one place where a table's states, which are numbered, take their names."""

import re
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate

import numpy as np
import pandas as pd

type TableMethod[**P] = Callable[Concatenate[Any, P], pd.DataFrame]

_OF_STATES = ("state", "from", "to", "path")
_HEADER = re.compile(r"(p|share|first|last|transition)((?:_\d+)+)")


def labelled[**P](method: TableMethod[P]) -> TableMethod[P]:
    """Let a fit's method make its table in numbers, and return it with names."""

    @wraps(method)
    def named(fit: Any, /, *args: P.args, **options: P.kwargs) -> pd.DataFrame:
        return with_labels(method(fit.numbered, *args, **options), fit)

    return named


def with_labels(table: pd.DataFrame, fit: Any) -> pd.DataFrame:
    """Name the states in columns and axes such as `state`, and in headers such as `p_0`."""
    if fit.numbered is fit:
        return table
    labels = fit.state_labels

    def header(name: Any) -> Any:
        if not (match := isinstance(name, str) and _HEADER.fullmatch(name)):
            return name
        return "_".join([match[1], *(labels[int(n)] for n in match[2].split("_")[1:])])

    table = table.assign(**{x: named_states(table[x], labels) for x in _OF_STATES if x in table})
    if table.columns.name is None:  # Otherwise they may be the user's own values.
        table = table.rename(columns=header)
    for axis in ("index", "columns"):
        if getattr(table, axis).name in _OF_STATES:
            table = table.rename(**{axis: dict(enumerate(labels))})
    return table


def named_states(states: pd.Series, labels: Sequence[Any]) -> pd.Series:
    """A column of positions, of which some may be missing, as labels."""
    positions = states.to_numpy(np.int64, na_value=-1)
    return pd.Series(pd.array(labels, "str").take(positions, allow_fill=True), states.index)
