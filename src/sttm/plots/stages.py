"""The states in the order in which sequences tend to meet them, as every picture lists them."""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ..results.fit import Fit
from .colours import colours

MOST_SHOWN = 50
NUM_PARTS = 10
_MEANINGS = {
    "State": ("agreed: another run should find it.", "not agreed: another run may not find it."),
    "Topic": ("identified: every chain found it.", "not identified: a chain did not find it."),
}

# Lines under a picture, each with a trusted mark, a doubtful one or none.
type Key = list[tuple[bool | None, str]]


class Stage(NamedTuple):
    """A state, by its position in `fit.numbered`, the number on its badge, and any name.

    `timing` is (10,) its rate in each tenth of a sequence, where 1 is its peak.
    """

    state: int
    number: int
    name: str
    words: str
    share: float
    agreed: bool
    support: float
    timing: NDArray[np.float64]
    colour: str

    @property
    def label(self) -> str:
        return self.name or str(self.number)


_STAGES: WeakKeyDictionary[Fit, list[Stage]] = WeakKeyDictionary()


def stages(fit: Fit) -> list[Stage]:
    """The largest states, up to `MOST_SHOWN`, by their mean position in a sequence."""
    if (fit := fit.numbered) not in _STAGES:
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

    numbers = fit.state_numbers
    palette = colours([numbers[state] for state in summary.index])
    shown = [
        Stage(n, numbers[n], name_of(fit, n), x.words, x.share, x.agreed, x.support, rates, colour)
        for n, x, rates, colour in zip(count(), summary.itertuples(), timing, palette, strict=False)
    ]
    return [shown[place] for place in np.argsort(position, kind="stable")]


def name_of(fit: Fit, state: int) -> str:
    """The name of the state at this position, or "" if it has only a number."""
    label = str(fit.state_labels[state])
    return "" if label == str(fit.state_numbers[state]) else label


def state_key(fit: Fit, also: str = "") -> Key:
    return key(fit, [stage.agreed for stage in stages(fit)], "State", also)


def key(fit: Fit, marks: Iterable[bool], noun: str, also: str) -> Key:
    """What each kind of mark in a picture means. `also` is what else sets doubtful ones apart."""
    trusted, doubtful = _MEANINGS[noun]
    if not is_checked(fit):
        doubtful, also = "not checked: one run cannot show whether it repeats.", ""
    meanings = {True: f"{noun} {trusted}", False: f"{noun} {doubtful}{also}"}
    return [(mark, meanings[mark]) for mark in sorted(set(marks), reverse=True)]


def shown_note(number: int, noun: str, shown: int = MOST_SHOWN) -> str:
    """A sentence for a picture that has had to leave some out."""
    return f" The {shown} largest of {number} {noun} are shown." if number > shown else ""
