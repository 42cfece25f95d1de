"""The states in the order in which sequences tend to meet them, as every picture lists them."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ..results.fit import Fit
from .picture import colours

MOST_SHOWN = 50
NUM_PARTS = 10


class Stage(NamedTuple):
    """A state. `timing` is (10,) its rate in each tenth of a sequence, where 1 is its peak."""

    state: int
    words: str
    share: float
    agreed: bool
    support: float
    timing: NDArray[np.float64]
    colour: str


_STAGES: WeakKeyDictionary[Fit, list[Stage]] = WeakKeyDictionary()


def stages(fit: Fit) -> list[Stage]:
    """The largest states, up to `MOST_SHOWN`, by their mean position in a sequence."""
    if fit not in _STAGES:
        _STAGES[fit] = _arrange(fit)
    return _STAGES[fit]


def is_checked(fit: Fit) -> bool:
    """Whether there were independent runs to compare."""
    return not np.isnan(fit.diagnose().state_support).all()


def _arrange(fit: Fit) -> list[Stage]:
    corpus, probabilities = fit.corpus, fit.steps().filter(like="p_").to_numpy()
    summary = fit.state_summary().head(MOST_SHOWN)
    sequences = corpus.document_sequences
    steps = corpus.document_places
    lengths = corpus.sequence_lengths[sequences]

    # A document covers an interval of its sequence, so short sequences leave no tenth empty.
    timing = np.zeros((fit.num_states, NUM_PARTS))
    for part in range(NUM_PARTS):
        start, stop = lengths * part / NUM_PARTS, lengths * (part + 1) / NUM_PARTS
        overlap = np.minimum(steps + 1, stop) - np.maximum(steps, start)
        timing[:, part] = overlap.clip(0) @ probabilities
    timing = timing[summary.index]
    used = timing.any(axis=1)
    timing[used] /= timing[used].max(axis=1, keepdims=True)
    position = np.full(len(timing), np.inf)
    position[used] = timing[used] @ np.arange(NUM_PARTS) / timing[used].sum(axis=1)

    order = np.argsort(position, kind="stable")
    return [
        Stage(int(row.Index), row.words, row.share, row.agreed, row.support, timing[place], colour)
        for place, row, colour in zip(
            order, summary.iloc[order].itertuples(), colours(len(order)), strict=True
        )
    ]


def shown_note(number: int, noun: str, shown: int = MOST_SHOWN) -> str:
    """A sentence for a picture that has had to leave some out."""
    return f" The {shown} largest of {number} {noun} are shown." if number > shown else ""
