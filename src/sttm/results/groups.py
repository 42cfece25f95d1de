"""Whether groups of sequences differ in their states, with no refit."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sttm.model.errors import InputError, plural, require_count
from sttm.validation.agreement.alignment import evenly_spaced

from ..defaults import INTERVAL
from .grouping import Grouping, grouping
from .labels import labelled
from .noted import Noted
from .posterior import Floats, Posterior, require_prob
from .ratios import Counts, Ratios

if TYPE_CHECKING:
    from .fit import Fit

type Groups = pd.Series | Mapping[Any, Any] | str

LEVEL = 0.05
MAX_CELLS = 20_000_000  # sequences x states
_LEAST_USES, _MOST_TRANSITIONS, _TRANSITION_CELLS = 5, 400, 2**24
_DRAWS, _DRAWN_STATES = (16, 256), 2**26


class ByGroup:
    """`groups` is a Series or dict by sequence id, or the name of a column in `corpus.columns`."""

    @labelled
    def compare_groups(
        self, groups: Groups, *, prob: float = INTERVAL, num_shuffles: int = 999, seed: int = 0
    ) -> pd.DataFrame:
        """Differences between each two groups in shares of states and in transitions.

        The clearest come first. `p_adjusted` allows for all the rows: if groups are random, the
        chance that any is at most 0.05 is at most 5%. Each interval is for its own row alone. Doubt
        about the documents' states widens it, but also shrinks the difference towards 0.
        """
        fit = cast("Fit", self)
        require_prob(prob)
        require_count("num_shuffles", num_shuffles, 19, 10**6)
        require_count("seed", seed, 0)
        draws = _Draws(fit.posterior, found := grouping(fit.corpus, groups))
        size, cells = fit.num_states, _common_transitions(fit.posterior, len(draws.codes))
        ratios = draws.shares_and_transitions(cells)
        gaps, errors = ratios.differences, ratios.errors_of_differences()
        p_values = ratios.adjusted_p_values(num_shuffles, seed)
        states = np.append(np.arange(size), cells // size)
        targets = np.append(np.arange(size), cells % size)
        agreed = np.isin(np.arange(size), fit.diagnose().agreed_states)

        order = np.lexsort((errors.p_values(gaps).ravel(), p_values.ravel()))
        pairs, rows = np.divmod(order, len(states))
        one, other = (side[pairs] for side in ratios.pairs)
        difference, margin = gaps[pairs, rows], errors.margins(prob)[pairs, rows]
        labels = np.array(found.labels)
        table = Noted(
            {
                "kind": np.where(rows < size, "share", "transition"),
                "state": states[rows],
                "to": pd.Series(targets[rows], dtype="Int64").mask(rows < size),
                "group": labels[one],
                "other_group": labels[other],
                "value": ratios.values[one, rows],
                "other_value": ratios.values[other, rows],
                "difference": difference,
                "lower": np.maximum(difference - margin, -1),
                "upper": np.minimum(difference + margin, 1),
                "p_adjusted": p_values[pairs, rows],
                "agreed": (agreed[states] & agreed[targets])[rows],
                "sequences": found.sizes[one],
                "other_sequences": found.sizes[other],
            }
        )
        table.attrs["note"] = _note(fit, found, len(table), len(cells))
        return table

    @labelled
    def states_over_time(
        self, groups: Groups, num_bins: int = 10, *, prob: float = INTERVAL
    ) -> pd.DataFrame:
        """Each group's shares of the states in equal parts of its sequences, with intervals.

        `position` is the middle of the `bin`, from 0 at a sequence's start to 1 at its end.
        """
        fit = cast("Fit", self)
        require_prob(prob)
        require_count("num_bins", num_bins, most=100)
        draws = _Draws(fit.posterior, found := grouping(fit.corpus, groups))
        parts = (draws.shares_within(number, num_bins) for number in range(num_bins))
        shares, margins = np.stack([(x.values, x.errors().margins(prob)) for x in parts], axis=2)
        group, bins, states = np.indices(shares.shape).reshape(3, -1)
        columns = {
            "group": np.array(found.labels)[group],
            "sequences": found.sizes[group],
            "bin": bins,
            "position": (bins + 0.5) / num_bins,
            "state": states,
            "share": shares.ravel(),
            "lower": np.maximum(shares - margins, 0).ravel(),
            "upper": np.minimum(shares + margins, 1).ravel(),
        }
        return pd.DataFrame(columns)


class _Draws:
    """Joint draws of the states of the grouped sequences, spread evenly over the pool."""

    def __init__(self, posterior: Posterior, found: Grouping) -> None:
        corpus, self.size = posterior.corpus, posterior.num_states
        self.codes, self.lengths = (
            x[found.codes >= 0] for x in (found.codes, corpus.sequence_lengths)
        )
        if len(self.codes) * self.size > MAX_CELLS:
            raise InputError(
                f"{len(self.codes):,} sequences times {self.size} states is past the limit of "
                f"{MAX_CELLS:,}. Give groups to a random sample of the sequences."
            )
        documents = np.flatnonzero(found.codes[corpus.document_sequences] >= 0)
        self.places = corpus.document_places[documents]
        self.sequences = np.repeat(np.arange(len(self.codes)), self.lengths)
        every = [(chain, row) for chain in posterior.pooled for row in range(len(chain.labels))]
        chosen = evenly_spaced(len(every), np.clip(_DRAWN_STATES // len(documents), *_DRAWS))
        self.states = [
            chain.states(row)[documents].astype(np.int16)
            for chain, row in (every[n] for n in chosen)
        ]

    def shares_and_transitions(self, cells: NDArray[np.int64]) -> Ratios:
        """Documents in a state over all, and then these moves over all moves from their state."""
        size, later = self.size, np.flatnonzero(self.places)
        columns = np.full((size, size), size + len(cells))  # The last takes all other moves.
        columns.flat[cells] = size + np.arange(len(cells))
        owners = np.append(self.sequences, self.sequences[later])
        outcomes = (np.append(s, columns[s[later - 1], s[later]]) for s in self.states)
        y = self._count(owners, outcomes, size + len(cells) + 1)
        chances = (np.append(0 * s, 1 + s[later - 1]) for s in self.states)
        n, of = self._count(owners, chances, size + 1), np.append([0] * size, 1 + cells // size)
        return Ratios(Counts(*(x[..., :-1] for x in y)), n, of, self.codes)

    def shares_within(self, number: int, num_bins: int) -> Ratios:
        """A document covers an interval of its sequence, so a short one leaves no bin empty."""
        start, stop = (self.lengths[self.sequences] * n / num_bins for n in (number, number + 1))
        overlaps = np.minimum(self.places + 1, stop) - np.maximum(self.places, start)
        inside = np.flatnonzero(overlaps > 0)
        outcomes, weights = (s[inside] for s in self.states), overlaps[inside] * num_bins
        y = self._count(self.sequences[inside], outcomes, self.size, weights)
        n = Counts(*(x.sum(axis=-1, keepdims=True) for x in y))
        return Ratios(y, n, np.zeros(self.size, int), self.codes)

    def _count(
        self,
        owners: NDArray[np.int64],
        outcomes: Iterable[NDArray[Any]],
        width: int,
        weights: Floats | None = None,
    ) -> Counts:
        """Each draw gives an outcome below `width` for each entry of `owners`, a sequence."""
        total, sums = np.zeros(len(self.codes) * width), []
        own, grouped, size = owners * width, self.codes[owners] * width, self.codes.max() + 1
        for drawn in outcomes:
            np.add.at(total, own + drawn, 1.0 if weights is None else weights)
            sums.append(np.bincount(grouped + drawn, weights, size * width).reshape(size, width))
        total /= len(sums)
        return Counts(total.reshape(-1, width), np.array(sums, float))


def _common_transitions(posterior: Posterior, num_sequences: int) -> NDArray[np.int64]:
    """They are chosen without looking at the groups, so the test stays exact."""
    most = np.clip(_TRANSITION_CELLS // num_sequences, 16, _MOST_TRANSITIONS)
    cells, uses = posterior.frequent_transitions(most), posterior.transitions.sum(axis=0)
    return np.sort(cells[uses.flat[cells] >= _LEAST_USES])


def _note(fit: Fit, found: Grouping, num_rows: int, num_transitions: int) -> str:
    lengths = [fit.corpus.sequence_lengths[found.codes == n] for n in range(len(found.labels))]
    groups = ", ".join(
        f"“{label}” ({plural(len(x), 'sequence')} of mean length {x.mean():.1f})"
        for label, x in zip(found.labels, lengths, strict=True)
    )
    note = f"Groups: {groups}.{found.note} p is adjusted for {plural(num_rows, 'comparison')}."
    if untested := fit.num_states**2 - num_transitions:
        note += f" Transitions too rare to test: {untested:,}."
    means, errors = np.transpose([(x.mean(), x.std(ddof=1) / np.sqrt(len(x))) for x in lengths])
    if (means - 1.5 * errors).max() > (means + 1.5 * errors).min():
        note += (
            " The groups differ in length, which alone changes the shares of states that open or "
            "close a sequence."
        )
    if found.sizes.min() < min(30, found.sizes.max() / 2):
        note += " If a small group's sequences vary far more than the others, p is too small."
    note += (
        " Doubt about documents' states shrinks differences towards 0, so a true difference may "
        "well be larger than its interval says."
    )
    return note + " The fit found no states, so report nothing." * (not fit.has_states)
