"""A finished run's draws, aligned, and the posterior means that follow from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sttm.model.counts import Counts, log_dirichlet
from sttm.model.likelihood import sequence_log_likelihoods
from sttm.model.parameters import Parameters, Priors
from sttm.recording import Recorder
from sttm.storage import Record
from sttm.validation import alignment
from sttm.validation.alignment import Reference, evenly_spaced, relabel
from sttm.validation.monitors import Draws
from sttm.validation.verdict import Diagnosis, diagnose, with_topics

Floats = NDArray[np.float64]

_INTERVAL_DRAWS = 400
_TOPIC_DRAWS = 64


class MeanParameters(NamedTuple):
    """Posterior means of pi, (C, S + 1, S), and of theta @ phi, (S, V)."""

    pi: Floats
    emissions: Floats


class Topics(NamedTuple):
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
        span = recorder.plan.num_dropped, recorder.plan.num_draws
        rows, stored = record.full.rows(*span), record.full.between(*span)
        self.draws = np.arange(rows.start, rows.stop) * record.full.stride
        self.states, self.transitions = stored["states"], stored["transitions"]
        self.state_topics = stored["state_topics"]
        self.priors = record.trace.arrays["priors"][self.draws]
        self._word_topics, self._num_words = record.word_topics[rows], recorder.corpus.num_words

    def topic_words(self, row: int) -> sparse.csc_array:
        cells, counts = self._word_topics[row]
        topics = self.state_topics.shape[-1]
        words, indices = np.divmod(cells.astype(np.int64), topics)
        starts = np.concatenate([[0], np.cumsum(np.bincount(words, minlength=self._num_words))])
        return sparse.csc_array((counts.astype(float), indices, starts), (topics, self._num_words))

    def counts(self, row: int) -> Counts:
        return Counts(
            self.transitions[row], self.state_topics[row], self.topic_words(row).toarray()
        )

    def draw_parameters(self, row: int, generator: np.random.Generator) -> Parameters:
        logs = self.counts(row).draw_log_parameters(Priors(*self.priors[row]), generator)
        return Parameters(*map(np.exp, logs))


@dataclass(frozen=True)
class AlignedChain:
    """One chain's states, numbered like the best chain's where they match."""

    stored: StoredChain
    reference: Reference

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        return alignment.align_states(self.stored.states, self.reference)

    @cached_property
    def transitions(self) -> NDArray[np.int32]:
        """(draws, C, S + 1, S) counts."""
        return relabel(self.stored.transitions, self.labels, 2, 3)

    @cached_property
    def state_topics(self) -> NDArray[np.int32]:
        """(draws, S, K) counts, with topics still in raw labels."""
        return relabel(self.stored.state_topics, self.labels, 1)

    @cached_property
    def mean(self) -> MeanParameters:
        """The average over draws of the posterior mean given each draw's counts."""
        alpha, beta, gamma = self.stored.priors.T[..., None, None]
        theta = normalised(self.state_topics + alpha)
        num_words = self.stored.topic_words(0).shape[1]
        weights = theta / (self.state_topics.sum(axis=1, keepdims=True) + num_words * beta)
        emissions = np.zeros((num_words, theta.shape[1])) + (weights * beta).sum(axis=(0, 2))
        for row, weight in enumerate(weights):
            emissions += self.stored.topic_words(row).T @ weight.T
        pi = normalised(self.transitions + gamma[..., None]).mean(axis=0)
        return MeanParameters(pi, emissions.T / len(weights))

    def topics(self, most_draws: int) -> Topics:
        rows = evenly_spaced(len(self.labels), most_draws)
        tables = [self.stored.topic_words(row) for row in rows]
        labels = alignment.align_topics(tables)
        total = np.zeros(tables[0].shape)
        for label, table in zip(labels, map(sparse.coo_array, tables), strict=True):
            total[label[table.row], table.col] += table.data
        order = np.argsort(-total.sum(axis=1), kind="stable")
        alpha, beta, _ = self.stored.priors[rows].T
        state_topics = relabel(self.state_topics[rows], labels, 2)[..., order]
        return Topics(state_topics, alpha, total[order] / len(rows), beta.mean())


class Posterior:
    """Everything here is computed when first asked for, and once."""

    def __init__(self, recorder: Recorder, records: list[Record]) -> None:
        self.recorder, self.records = recorder, records
        self.model, self.corpus = recorder.model, recorder.corpus
        self.stored = [StoredChain(recorder, record) for record in records]

    def series(self, name: str, array: str) -> NDArray[Any]:
        """(chains, draws, ...) one array of one series."""
        span = self.recorder.plan.num_dropped, self.recorder.plan.num_draws
        return np.array([getattr(record, name).between(*span)[array] for record in self.records])

    @cached_property
    def scalars(self) -> dict[str, Floats]:
        priors = Priors(*np.moveaxis(self.series("trace", "priors"), -1, 0))
        return {name: self.series("trace", name) for name in ("log_joint", "log_likelihood")} | {
            name: getattr(priors, name) for name in self.model.learned_priors
        }

    @cached_property
    def leader(self) -> int:
        """The chain whose last full draw gives the whole corpus the highest likelihood."""
        scores = []
        for chain in self.stored:
            mean = chain.counts(-1).posterior_mean(Priors(*chain.priors[-1]))
            scores.append(sequence_log_likelihoods(self.corpus, mean.pi, mean.emissions).sum())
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
        probe, plan, stride = self.recorder.probe, self.recorder.plan, self.records[0].sketch.stride
        draws = Draws(
            scalars=self.scalars,
            **{name: self.series("sketch", name) for name in self.recorder.layouts["sketch"]},
            priors=self.series("trace", "priors")[:, -plan.num_dropped % stride :: stride],
            documents=probe.documents,
            words=tuple(self.corpus.vocabulary[word] for word in probe.words),
            num_words=self.corpus.num_words,
        )
        reference = self.reference._replace(states=self.reference.states[probe.documents])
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
    def topics(self) -> Topics:
        return self.chains[self.leader].topics(_TOPIC_DRAWS)

    @cached_property
    def mean(self) -> MeanParameters:
        tables = zip(*(chain.mean for chain in self.pooled), strict=True)
        return MeanParameters(*(np.mean(table, axis=0) for table in tables))

    @cached_property
    def transitions(self) -> Floats:
        """(C, S + 1, S) mean counts."""
        return np.mean([chain.transitions.mean(axis=0) for chain in self.pooled], axis=0)

    def frequent_transitions(self, most: int) -> NDArray[np.int64]:
        """The most frequent transitions, each as from * S + to."""
        return np.argsort(-self.transitions.sum(axis=0)[:-1].ravel(), kind="stable")[:most]

    @cached_property
    def state_tokens(self) -> Floats:
        """(S,) mean numbers of tokens."""
        return np.mean([chain.state_topics.sum(axis=2).mean(axis=0) for chain in self.pooled], 0)

    @cached_property
    def pi_draws(self) -> Floats:
        """(draws, C, S + 1, S) aligned draws, for intervals."""
        tables = [c.transitions + c.stored.priors[:, 2, None, None, None] for c in self.pooled]
        return interval_draws(np.concatenate(tables))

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


def normalised(table: NDArray[Any]) -> Floats:
    return table / table.sum(axis=-1, keepdims=True)
