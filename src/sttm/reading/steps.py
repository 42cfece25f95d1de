"""Time steps: the documents of one interval share a state, and an interval with none counts."""

import math
import re
import warnings
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.errors import InputError, plural

from .sizes import MAX_DOCUMENTS, require_room

MOST_EMPTY = 0.95
# New data cannot choose its step, so it may be emptier, up to this many steps.
MOST_SPARSE_STEPS = 10**6


class Moments(NamedTuple):
    """(D,) when each row was written and, if it gave its zone, its clock's offset from UTC."""

    values: NDArray[Any]
    utc_offsets: NDArray[Any] | None


def step_setting(step: Any) -> str | int | float:
    """A step as a JSON value: a number, or a length of time that `length_of` reads."""
    length = length_of(step)
    if isinstance(length, pd.Timedelta):
        return step.strip() if isinstance(step, str) else _spelt(length)
    return length


def length_of(step: Any) -> Any:
    """A positive number, or a `Timedelta`."""
    is_duration = isinstance(step, timedelta | np.timedelta64)
    with suppress(ValueError, OverflowError):
        is_number = isinstance(step, str | Real) and not isinstance(step, bool) and not is_duration
        if is_number and 0 < (number := float(step)) < math.inf:
            return int(number) if number.is_integer() and number < 2**53 else number
    with suppress(ValueError, OverflowError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas prefers 12h to 12H, and 7D to 7d.
        # It has no word for weeks, needs the 1 in 1D, and would read 1,5D as 15 days.
        if is_duration or isinstance(step, str) and "," not in step:
            spelt = is_duration or re.sub(r"(?i)weeks?\b", "W", "1" * step.isalpha() + step)
            if (length := pd.Timedelta(step if is_duration else spelt)) > pd.Timedelta(0):
                return length
    raise InputError(
        "step (--step) must be a positive length of time, such as '30min', '12h', '7D' or '2W', or "
        f"a positive number if the times are numbers. It is {step!r:.40}. "
        "Months and years vary in length, so give them in days."
    )


def join_steps(corpus: Corpus, when: Moments, step: Any, source: str, is_new_data: bool) -> Corpus:
    """Make a document of each interval."""
    moments, sequences = when.values, corpus.document_sequences
    length, origins = _in_units_of(moments, step, source), moments[corpus.sequence_offsets[:-1]]
    changes = _clock_changes(corpus, when, length)
    places = _places(moments + changes, origins[sequences], length)
    # An hour repeats when the clocks go back, and a step does not.
    places = pd.Series(places).groupby(sequences).cummax().to_numpy()
    sizes = places[corpus.sequence_offsets[1:] - 1] + 1
    filled = int((corpus.is_first | (places != np.roll(places, 1))).sum())
    total = sizes.sum()
    is_sparse = filled < (1 - MOST_EMPTY) * total
    if total > MAX_DOCUMENTS or is_sparse and (not is_new_data or total > MOST_SPARSE_STEPS):
        raise _too_small(corpus, moments, step, source, sizes, filled)
    require_room(source, int(total))

    sizes = sizes.astype(np.int64)
    starts = np.append(0, np.cumsum(sizes))
    steps, every = starts[sequences] + places.astype(np.int64), np.arange(starts[-1] + 1)
    first_rows = np.searchsorted(steps, every)
    # An empty step has no row to give its context and clock, and keeps those of the row before it.
    leading = np.minimum(first_rows[:-1], first_rows[1:] - 1)
    contexts, elapsed = corpus.contexts[leading], every[:-1] - np.repeat(starts[:-1], sizes)
    notes = [
        f"Steps of {step} join the documents into {plural(int(total), 'step')}, "
        f"with {int(total) - filled:,} empty."
    ]
    if total == len(sizes):
        notes.append("Every sequence is one step, so there are no transitions. Use a smaller step.")
    if mixed := len(np.unique(steps[corpus.contexts != contexts[steps]])):
        notes.append(f"Steps with several contexts take that of their first document: {mixed:,}.")
    return replace(
        corpus,
        document_offsets=corpus.document_offsets[first_rows],
        sequence_offsets=starts,
        times=np.repeat(origins, sizes) + elapsed * length - changes[leading],
        contexts=contexts,
        texts=None,
        observations=tuple(x._replace(documents=steps[x.documents]) for x in corpus.observations),
        rows=corpus.source_rows._replace(documents=steps),
        notes=(*corpus.notes, *notes),
    )


def _clock_changes(corpus: Corpus, when: Moments, length: Any) -> NDArray[Any]:
    """(D,) what summer time has added since each sequence began, if steps are whole days.

    Otherwise two days' notes of 09:00 would share a step in spring. More than an hour is no summer
    time, but a record that was kept in several zones.
    """
    if when.utc_offsets is None or length % np.timedelta64(1, "D"):
        return np.zeros_like(when.values - when.values)
    first = corpus.sequence_offsets[corpus.document_sequences]
    changes = when.utc_offsets - when.utc_offsets[first]
    return changes * (abs(changes) <= np.timedelta64(1, "h"))


def _in_units_of(moments: NDArray[Any], step: Any, source: str) -> Any:
    length = length_of(step)
    if isinstance(length, pd.Timedelta) == (moments.dtype.kind in "mM"):
        return length.to_timedelta64() if isinstance(length, pd.Timedelta) else length
    if isinstance(length, pd.Timedelta):
        may_be_dates = pd.to_datetime(moments[:1000].astype(str), format="%Y%m%d", errors="coerce")
        dates = " If they are dates such as 20240131, say so with --time-format '%Y%m%d'."
        raise InputError(
            f"{source}: the times are plain numbers, so step (--step) must be a number in their "
            f"unit, not {step!r}: {length.total_seconds():.12g} if they count seconds, or "
            f"{length / pd.Timedelta(days=1):g} if they count days, as a spreadsheet's dates do."
            f"{dates * bool(may_be_dates.notna().all())}"
        )
    raise InputError(
        f"{source}: the times are dates or clock times, so step (--step) needs a unit, such as "
        f"'{step}D' for days or '{step}min' for minutes."
    )


def _places(moments: NDArray[Any], origins: NDArray[Any], length: Any) -> NDArray[Any]:
    """Each row's step in its sequence, as a float, since a tiny step would overflow an integer."""
    if moments.dtype.kind in "mM" or moments.dtype.kind == "i" and isinstance(length, int):
        return ((moments - origins) // length).astype(float)
    # 0.3 is three steps of 0.1, although in floats it falls short of them.
    slack = 4 * np.spacing(np.maximum(abs(moments), abs(origins)).astype(float))
    with np.errstate(over="ignore"):
        return np.floor((moments - origins + slack * (moments != origins)) / length)


def _too_small(
    corpus: Corpus, moments: NDArray[Any], step: Any, source: str, sizes: NDArray[Any], filled: int
) -> InputError:
    gaps = np.diff(moments)[~corpus.is_first[1:]]
    gap, longest = np.median(gaps[gaps.astype(bool)]), int(sizes.argmax())
    first, last = pd.Index(moments[corpus.document_sequences == longest][[0, -1]])
    usual = _spelt(pd.Timedelta(gap)) if gaps.dtype.kind == "m" else f"{gap:g}"
    return InputError(
        f"{source}: step {step!r} is too small. It makes {sizes.sum():,.15g} steps, and all but "
        f"{filled:,} are empty. The limits are {MOST_EMPTY:.0%} empty, and {MAX_DOCUMENTS:,} "
        f"steps. Use a step near the usual gap between documents, which is {usual}. Or look for a "
        f"wrong time: sequence {str(corpus.sequence_ids[longest])!r:.40} runs from {first} to "
        f"{last}."
    )


def _spelt(length: pd.Timedelta) -> str:
    units = "D", "h", "min", "s", "ms", "us", "ns"
    return " ".join(f"{n}{unit}" for n, unit in zip(length.components, units, strict=True) if n)
