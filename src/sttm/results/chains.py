"""One chain's stored draws: in raw labels, and under labels that hold from draw to draw."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sttm.model.counts import draw_parameters, normalised
from sttm.model.parts.part import Arrays, CountTable
from sttm.model.parts.text import STATE_TOPICS, TOPIC_WORDS, emission_weights
from sttm.validation.agreement import alignment
from sttm.validation.agreement.alignment import evenly_spaced, relabel

from ..run.recording import Recorder
from ..run.storage import Field, Record

Floats = NDArray[np.float64]


class AlignedTopics(NamedTuple):
    """One chain's aligned topics, numbered by falling share."""

    rows: NDArray[np.int64]  # (draws,) which of the stored draws these are
    state_topics: NDArray[np.int32]  # (draws, S, K) counts, with the states in raw labels
    alpha: Floats  # (draws,)
    topic_words: Floats  # (K, V) mean counts
    beta: float

    @property
    def shares(self) -> Floats:
        return self.topic_words.sum(axis=1) / max(self.topic_words.sum(), 1)


@dataclass(frozen=True)
class StoredChain:
    """The full draws of one chain, in raw labels. `draws` holds their numbers."""

    tables: tuple[CountTable, ...]
    fields: dict[str, Field]
    draws: NDArray[np.int64]
    arrays: Arrays
    priors: Arrays

    @classmethod
    def of(cls, recorder: Recorder, record: Record) -> "StoredChain":
        span, full = (recorder.plan.num_dropped, recorder.plan.num_draws), record.series["full"]
        rows, trace = full.rows(*span), record.series["trace"].arrays
        draws, tables = np.arange(rows.start, rows.stop) * full.stride, recorder.model.tables
        priors = {table.prior: trace[table.prior][draws] for table in tables}
        return cls(tables, recorder.fields["full"], draws, full.between(*span), priors)

    @classmethod
    def joined(cls, chains: list["StoredChain"]) -> "StoredChain":
        def join(parts: list[Arrays]) -> Arrays:
            return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

        draws = np.concatenate([chain.draws for chain in chains])
        arrays, priors = join([c.arrays for c in chains]), join([c.priors for c in chains])
        return replace(chains[0], draws=draws, arrays=arrays, priors=priors)

    def only(self, rows: NDArray[np.int64]) -> "StoredChain":
        arrays, priors = ({n: x[rows] for n, x in d.items()} for d in (self.arrays, self.priors))
        return replace(self, draws=self.draws[rows], arrays=arrays, priors=priors)

    @property
    def states(self) -> NDArray[Any]:
        return self.arrays["states"]

    def topic_words(self, row: int) -> sparse.csc_array:
        cells, counts = self.arrays["topic_words"][row]
        topics, num_words = self.fields["topic_words"].shape
        words, indices = np.divmod(cells.astype(np.int64), topics)
        starts = np.concatenate([[0], np.cumsum(np.bincount(words, minlength=num_words))])
        return sparse.csc_array((counts.astype(float), indices, starts), (topics, num_words))

    def counts_and_priors(self, row: int) -> tuple[Arrays, dict[str, float]]:
        counts = {}
        for table in self.tables:
            field, stored = self.fields[table.name], self.arrays[table.name][row]
            counts[table.name] = stored.to_dense(field.shape) if field.is_sparse else stored
        return counts, {name: values[row] for name, values in self.priors.items()}

    def topics(self, most_draws: int) -> AlignedTopics:
        rows = evenly_spaced(len(self.states), most_draws)
        tables = [self.topic_words(row) for row in rows]
        labels = alignment.align_topics(tables)
        total = np.zeros(tables[0].shape)
        for label, table in zip(labels, map(sparse.coo_array, tables), strict=True):
            total[label[table.row], table.col] += table.data
        order = np.argsort(-total.sum(axis=1), kind="stable")
        alpha, beta = self.priors["alpha"][rows], self.priors["beta"][rows]
        state_topics = relabel(self.arrays["state_topics"][rows], labels, len(order), 2)[..., order]
        return AlignedTopics(rows, state_topics, alpha, total[order] / len(rows), beta.mean())


@dataclass(frozen=True)
class AlignedChain:
    """Stored draws, and the (draws, S) state that each raw label stands for, alone or not."""

    stored: StoredChain
    labels: NDArray[np.int64]
    num_states: int

    @cached_property
    def counts(self) -> Arrays:
        """(draws, ...) each table that has states. Topics are still in raw labels."""
        return {
            name: relabel(
                self.stored.arrays[name], self.labels, self.num_states, *(n + 1 for n in axes)
            )
            for name, axes in ((table.name, table.state_axes) for table in self.stored.tables)
            if axes
        }

    @cached_property
    def usual(self) -> NDArray[Any]:
        """(D,) each document's most frequent state."""
        return alignment.summarise(self.stored.states, self.labels).states

    @cached_property
    def has(self) -> NDArray[np.bool_]:
        """(draws, S) whether any raw label stands for each state."""
        return (self.labels[..., None] == np.arange(self.num_states)).any(axis=1)

    def where_had(self, values: NDArray[Any], axis: int, rows: Any = slice(None)) -> NDArray[Any]:
        """A copy of these rows' values, in which a draw that lacks a state has another draw's."""
        filled = np.moveaxis(values.copy(), axis, 1)
        for state, has in enumerate(self.has[rows].T[: filled.shape[1]]):
            if has.any():
                filled[~has, state] = filled[np.resize(np.flatnonzero(has), (~has).sum()), state]
        return np.moveaxis(filled, 1, axis)

    def states(self, row: int) -> NDArray[np.int64]:
        return self.labels[row][self.stored.states[row]]

    def concentrations(self, table: CountTable, rows: slice = slice(None)) -> Floats:
        """(draws, ...) the counts of a table that has states, with each draw's prior added."""
        counts = self.where_had(self.counts[table.name][rows], table.state_axes[0] + 1, rows)
        return (counts.T + self.stored.priors[table.prior][rows]).T

    @cached_property
    def means(self) -> Arrays:
        return self.mean_over(slice(None))

    def mean_over(self, rows: slice) -> Arrays:
        """The average over draws of each posterior mean, with `emissions` for theta and phi."""
        means = {
            table.parameter: normalised(self.concentrations(table, rows)).mean(axis=0)
            for table in set(self.stored.tables) - {STATE_TOPICS, TOPIC_WORDS}
        }
        alpha, beta = (self.stored.priors[name][rows, None, None] for name in ("alpha", "beta"))
        num_words = self.stored.fields["topic_words"].shape[1]
        weights = emission_weights(self.counts["state_topics"][rows], alpha, beta, num_words)
        had = self.has[rows] + 1e-12  # A draw that lacks a state has no say in its words.
        weights *= (had / had.mean(axis=0))[..., None]
        emissions = np.zeros((num_words, weights.shape[1])) + (weights * beta).sum(axis=(0, 2))
        for row, weight in zip(range(len(self.labels))[rows], weights, strict=True):
            emissions += self.stored.topic_words(row).T @ weight.T
        return means | {"emissions": emissions.T / len(weights)}

    def counts_and_priors(self, row: int) -> tuple[Arrays, dict[str, float]]:
        counts, priors = self.stored.counts_and_priors(row)
        return counts | {name: aligned[row] for name, aligned in self.counts.items()}, priors

    def draw_parameters(self, row: int, generator: np.random.Generator) -> Arrays:
        """A draw given one row's counts, with aligned states."""
        return draw_parameters(self.stored.tables, *self.counts_and_priors(row), generator)
