"""A finished run's draws, aligned, and the posterior means that follow from them."""

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from operator import iadd, imul
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sttm.model.corpus import Corpus
from sttm.model.counts import log_dirichlet, mean_parameters
from sttm.model.hmm import backward
from sttm.model.hmm.arrays import HiddenMarkovModel
from sttm.model.hmm.forward import log_likelihoods
from sttm.model.likelihood import under_parameters
from sttm.model.parameters import Priors
from sttm.model.parts.part import Arrays
from sttm.model.parts.transitions import TRANSITIONS
from sttm.validation.agreement import alignment
from sttm.validation.agreement.alignment import Reference
from sttm.validation.agreement.states import numbered_like
from sttm.validation.convergence.monitors import Draws
from sttm.validation.convergence.verdict import Mixing, judge

from ..run.recording import Recorder, Run
from ..run.storage import Record
from ..system.threads import on_threads
from .chains import AlignedChain, AlignedTopics, StoredChain
from .chains import Floats as Floats
from .pooling import ChainPool, Pool, ShortRunPool

_INTERVAL_DRAWS = 400
TOPIC_DRAWS = 64


class MeanParameters(NamedTuple):
    """Posterior means of pi, (C, S + 1, S), and of theta @ phi, (S, V)."""

    pi: Floats
    emissions: Floats

    @classmethod
    def of(cls, means: Arrays) -> "MeanParameters":
        return cls(means["pi"], means["emissions"])


class Posterior:
    """Everything here is computed when first asked for, and once."""

    def __init__(
        self, recorder: Recorder, records: list[Record], short_runs: Run | None = None
    ) -> None:
        self.recorder, self.records, self.short_runs = recorder, records, short_runs
        self.model, self.corpus = recorder.model, recorder.corpus
        self.stored = [StoredChain.of(recorder, record) for record in records]

    def series(self, name: str, array: str) -> NDArray[Any]:
        """(chains, draws, ...) one array of one series."""
        span = self.recorder.plan.num_dropped, self.recorder.plan.num_draws
        return np.array([record.series[name].between(*span)[array] for record in self.records])

    @cached_property
    def scalars(self) -> dict[str, Floats]:
        names = "log_joint", "log_likelihood", *self.model.learned_priors
        return {name: self.series("trace", name) for name in names}

    def hmm(self, corpus: Corpus, parameters: Arrays | None = None) -> HiddenMarkovModel:
        """A corpus in the fit's word ids, by default under the pool's means."""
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
        """Each chain with all S of its own states, numbered like the leader's where they match."""
        size, chains = self.model.num_states, []
        for chain in self.stored:
            reference = alignment.find_reference(chain.states, size, self.reference)
            chains.append(
                AlignedChain(chain, alignment.align_states(chain.states, reference), size)
            )
        return chains

    @cached_property
    def pool(self) -> Pool:
        watched, plan = self.recorder.watchlist.documents, self.recorder.plan
        if self.short_runs is None:
            return ChainPool(self.chains, self.leader, watched, plan.num_draws - plan.num_dropped)
        recorder, records = self.short_runs
        batches = [StoredChain.of(recorder, record) for record in records]
        return ShortRunPool(StoredChain.joined(batches), watched)

    @property
    def pooled(self) -> list[AlignedChain]:
        """The draws that summaries of states describe."""
        return self.pool.members

    @property
    def num_states(self) -> int:
        return self.pooled[0].num_states

    def numbered_like_the_pool(self, number: int) -> AlignedChain:
        if number in self.pool.chains:
            return self.pooled[self.pool.chains.index(number)]
        chain = self.chains[number]
        numbers = numbered_like(self.pool.watched_in([chain]), self.pool.watched_in(self.pooled))
        return AlignedChain(chain.stored, numbers[chain.labels], chain.num_states)

    @cached_property
    def mixing(self) -> Mixing:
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
        reported = self.pool.watched_in(self.pooled)
        return judge(draws, self.leader, reference, reported, plan.max_draws or 0)

    def under_each_run(self, function: Callable[[Arrays], Floats]) -> Iterator[Floats]:
        """A function of each short run's own mean parameters, if the pool has any.

        Runs put the borders of a state in different places, so their mean would blur it.
        """
        if not isinstance(self.pool, ShortRunPool):
            return iter(())
        runs = self.pool.matched
        rows = range(len(runs.labels))
        return on_threads(lambda row: function(runs.mean_over(slice(row, row + 1))), rows)

    def probabilities(self, corpus: Corpus, filtered: bool = False) -> Floats:
        """(D, S) the state of each document of a corpus in the fit's word ids."""

        def given(parameters: Arrays) -> Floats:
            return backward.probabilities(self.hmm(corpus, parameters), filtered)

        if self.pool.chains:
            return given(self.means)
        # A run's stray state abstains, unless no run has another for that document.
        weights = self.pooled[0].has + 1e-9
        total = reduce(iadd, map(imul, self.under_each_run(given), weights))
        total /= total.sum(axis=1, keepdims=True)
        return total

    @cached_property
    def topics(self) -> AlignedTopics:
        return self.stored[self.leader].topics(TOPIC_DRAWS)

    @cached_property
    def state_topics(self) -> Floats:
        """(draws, S, K) counts of the leader's topics in the pool's states.

        Where a short run's state overlaps one of the leader's, it takes that one's mixture.
        """
        leader, topics, sizes = self.stored[self.leader], self.topics, self.corpus.document_lengths
        shape, counts, first = (self.num_states, self.model.num_states), [], self.pooled[0]
        own = topics.rows if self.pool.chains else np.arange(len(topics.rows)) % len(first.labels)
        for draw, row in enumerate(topics.rows):
            pooled = first.states(own[draw])
            shared = sparse.coo_array((sizes, (pooled, leader.states[row])), shape).toarray()
            counts.append(shared / np.maximum(shared.sum(axis=0), 1) @ topics.state_topics[draw])
        return first.where_had(np.array(counts), 1, own)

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
    def share_draws(self) -> Floats:
        """(draws, S) the states' shares of this corpus's documents, for intervals."""
        sizes = [chain.counts["transitions"].sum(axis=(1, 2)) for chain in self.pooled]
        return np.concatenate(sizes) / self.corpus.num_documents

    @cached_property
    def pi_draws(self) -> Floats:
        """(draws, C, S + 1, S) aligned draws, for intervals."""
        return interval_draws(np.concatenate([c.concentrations(TRANSITIONS) for c in self.pooled]))


def num_interval_draws(cells: int) -> int:
    return int(np.clip(2**23 // cells, 40, _INTERVAL_DRAWS))


def interval_draws(concentrations: Floats) -> Floats:
    """Dirichlet draws spread evenly over the stored draws, which are the first axis."""
    size = num_interval_draws(concentrations[0].size)
    rows = np.arange(size) * len(concentrations) // size
    return np.exp(log_dirichlet(concentrations[rows], np.random.default_rng(0)))
