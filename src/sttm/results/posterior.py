"""A finished run's draws, aligned, and the posterior means that follow from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sttm.model.corpus import Corpus
from sttm.model.counts import draw_parameters, log_dirichlet, mean_parameters, normalised
from sttm.model.hmm.arrays import HiddenMarkovModel
from sttm.model.hmm.forward import log_likelihoods
from sttm.model.likelihood import under_parameters
from sttm.model.parameters import Priors
from sttm.model.parts.part import Arrays, CountTable
from sttm.model.parts.text import TextPart, emission_weights
from sttm.model.parts.transitions import TRANSITIONS
from sttm.validation.agreement import alignment
from sttm.validation.agreement.alignment import Reference, evenly_spaced, relabel
from sttm.validation.convergence.monitors import Draws
from sttm.validation.convergence.verdict import Diagnosis, diagnose, with_topics

from ..run.recording import Recorder
from ..run.storage import Record

Floats = NDArray[np.float64]

_INTERVAL_DRAWS = 400
_TOPIC_DRAWS = 64


class MeanParameters(NamedTuple):
    """Posterior means of pi, (C, S + 1, S), and of theta @ phi, (S, V)."""

    pi: Floats
    emissions: Floats

    @classmethod
    def of(cls, means: Arrays) -> "MeanParameters":
        return cls(means["pi"], means["emissions"])


class AlignedTopics(NamedTuple):
    """One chain's aligned topics, numbered by falling share."""

    state_topics: NDArray[np.int32]  # (draws, S, K) counts
    alpha: Floats  # (draws,)
    topic_words: Floats  # (K, V) mean counts
    beta: float

    @property
    def shares(self) -> Floats:
        return self.topic_words.sum(axis=1) / max(self.topic_words.sum(), 1)


class StoredChain:
    """The full draws of one chain, in raw labels."""

    def __init__(self, recorder: Recorder, record: Record) -> None:
        self.tables, self.fields = recorder.model.tables, recorder.fields["full"]
        span, full = (recorder.plan.num_dropped, recorder.plan.num_draws), record.series["full"]
        rows, self.arrays = full.rows(*span), full.between(*span)
        self.draws = np.arange(rows.start, rows.stop) * full.stride
        self.states, trace = self.arrays["states"], record.series["trace"].arrays
        self.priors = {table.prior: trace[table.prior][self.draws] for table in self.tables}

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


@dataclass(frozen=True)
class AlignedChain:
    """One chain's states, numbered like the best chain's where they match."""

    stored: StoredChain
    reference: Reference

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        return alignment.align_states(self.stored.states, self.reference)

    @cached_property
    def counts(self) -> Arrays:
        """(draws, ...) each table that has states. Topics are still in raw labels."""
        return {
            name: relabel(self.stored.arrays[name], self.labels, *(n + 1 for n in axes))
            for name, axes in ((table.name, table.state_axes) for table in self.stored.tables)
            if axes
        }

    def concentrations(self, table: CountTable) -> Floats:
        """(draws, ...) the counts of a table that has states, with each draw's prior added."""
        return (self.counts[table.name].T + self.stored.priors[table.prior]).T

    @cached_property
    def means(self) -> Arrays:
        """The average over draws of each posterior mean, with `emissions` for theta and phi."""
        means = {
            table.parameter: normalised(self.concentrations(table)).mean(axis=0)
            for table in set(self.stored.tables) - set(TextPart.tables)
        }
        alpha, beta = (self.stored.priors[name][:, None, None] for name in ("alpha", "beta"))
        num_words = self.stored.fields["topic_words"].shape[1]
        weights = emission_weights(self.counts["state_topics"], alpha, beta, num_words)
        emissions = np.zeros((num_words, weights.shape[1])) + (weights * beta).sum(axis=(0, 2))
        for row, weight in enumerate(weights):
            emissions += self.stored.topic_words(row).T @ weight.T
        return means | {"emissions": emissions.T / len(weights)}

    def draw_parameters(self, row: int, generator: np.random.Generator) -> Arrays:
        """A draw given one row's counts, with aligned states."""
        counts, priors = self.stored.counts_and_priors(row)
        counts |= {name: aligned[row] for name, aligned in self.counts.items()}
        return draw_parameters(self.stored.tables, counts, priors, generator)

    def topics(self, most_draws: int) -> AlignedTopics:
        rows = evenly_spaced(len(self.labels), most_draws)
        tables = [self.stored.topic_words(row) for row in rows]
        labels = alignment.align_topics(tables)
        total = np.zeros(tables[0].shape)
        for label, table in zip(labels, map(sparse.coo_array, tables), strict=True):
            total[label[table.row], table.col] += table.data
        order = np.argsort(-total.sum(axis=1), kind="stable")
        alpha, beta = self.stored.priors["alpha"][rows], self.stored.priors["beta"][rows]
        state_topics = relabel(self.counts["state_topics"][rows], labels, 2)[..., order]
        return AlignedTopics(state_topics, alpha, total[order] / len(rows), beta.mean())


class Posterior:
    """Everything here is computed when first asked for, and once."""

    def __init__(self, recorder: Recorder, records: list[Record]) -> None:
        self.recorder, self.records = recorder, records
        self.model, self.corpus = recorder.model, recorder.corpus
        self.stored = [StoredChain(recorder, record) for record in records]

    def series(self, name: str, array: str) -> NDArray[Any]:
        """(chains, draws, ...) one array of one series."""
        span = self.recorder.plan.num_dropped, self.recorder.plan.num_draws
        return np.array([record.series[name].between(*span)[array] for record in self.records])

    @cached_property
    def scalars(self) -> dict[str, Floats]:
        names = "log_joint", "log_likelihood", *self.model.learned_priors
        return {name: self.series("trace", name) for name in names}

    def hmm(self, corpus: Corpus, parameters: Arrays | None = None) -> HiddenMarkovModel:
        """A corpus in the fit's word ids, by default under the summary chains' means."""
        return under_parameters(self.model, corpus, parameters or self.means)

    @cached_property
    def leader(self) -> int:
        """The chain whose last full draw gives the whole corpus the highest likelihood."""
        means = (mean_parameters(c.tables, *c.counts_and_priors(-1)) for c in self.stored)
        scores = [log_likelihoods(self.hmm(self.corpus, mean)).sum() for mean in means]
        return int(np.argmax(scores))

    @cached_property
    def reference(self) -> Reference:
        states = self.stored[self.leader].states
        return alignment.find_reference(states, self.model.num_states).by_falling_share()

    @cached_property
    def chains(self) -> list[AlignedChain]:
        states, reference = self.model.num_states, self.reference
        return [
            AlignedChain(chain, alignment.find_reference(chain.states, states, reference))
            for chain in self.stored
        ]

    @cached_property
    def diagnosis(self) -> Diagnosis:
        watchlist, plan = self.recorder.watchlist, self.recorder.plan
        stride = self.records[0].series["watched"].stride
        priors = np.stack([self.series("trace", name) for name in Priors._fields], axis=-1)
        draws = Draws(
            scalars=self.scalars,
            **{name: self.series("watched", name) for name in self.recorder.fields["watched"]},
            priors=priors[:, -plan.num_dropped % stride :: stride],
            documents=watchlist.documents,
            words=tuple(self.corpus.vocabulary[word] for word in watchlist.words),
            num_words=self.corpus.num_words,
        )
        reference = self.reference._replace(states=self.reference.states[watchlist.documents])
        diagnosis = diagnose(draws, self.leader, reference)
        others = [
            chain.topics(_TOPIC_DRAWS // 4).topic_words
            for number, chain in enumerate(self.chains)
            if number != self.leader
        ]
        return with_topics(diagnosis, self.topics.topic_words, others)

    @cached_property
    def pooled(self) -> list[AlignedChain]:
        """The chains that summaries of states describe."""
        return [self.chains[number] for number in self.diagnosis.summary_chains]

    @cached_property
    def topics(self) -> AlignedTopics:
        return self.chains[self.leader].topics(_TOPIC_DRAWS)

    @cached_property
    def means(self) -> Arrays:
        names = self.pooled[0].means
        return {name: np.mean([chain.means[name] for chain in self.pooled], 0) for name in names}

    @property
    def mean(self) -> MeanParameters:
        return MeanParameters.of(self.means)

    @cached_property
    def transitions(self) -> Floats:
        """(C, S + 1, S) mean counts."""
        return self._mean_counts("transitions")

    def _mean_counts(self, name: str) -> Floats:
        return np.mean([chain.counts[name].mean(axis=0) for chain in self.pooled], axis=0)

    def frequent_transitions(self, most: int) -> NDArray[np.int64]:
        """The most frequent transitions, each as from * S + to."""
        return np.argsort(-self.transitions.sum(axis=0)[:-1].ravel(), kind="stable")[:most]

    @cached_property
    def state_tokens(self) -> Floats:
        """(S,) mean numbers of tokens."""
        return self._mean_counts("state_topics").sum(axis=1)

    @cached_property
    def pi_draws(self) -> Floats:
        """(draws, C, S + 1, S) aligned draws, for intervals."""
        return interval_draws(np.concatenate([c.concentrations(TRANSITIONS) for c in self.pooled]))

    def memberships(self) -> Floats:
        """(D, S) how often each document is in each state. It is large, so it is not cached."""
        total = np.zeros((self.corpus.num_documents, self.model.num_states))
        for chain in self.pooled:
            alignment.tally(chain.stored.states, chain.labels, total)
        total /= total[0].sum()
        return total


def num_interval_draws(cells: int) -> int:
    return int(np.clip(2**23 // cells, 40, _INTERVAL_DRAWS))


def interval_draws(concentrations: Floats) -> Floats:
    """Dirichlet draws spread evenly over the stored draws, which are the first axis."""
    size = num_interval_draws(concentrations[0].size)
    rows = np.arange(size) * len(concentrations) // size
    return np.exp(log_dirichlet(concentrations[rows], np.random.default_rng(0)))
