"""A hidden Markov model with no topics, in which warm-up searches for good states.

With no z to hold documents in place it settles in a few sweeps, and the evidence for merging two
states has a closed form. It only proposes starting points: no draw that is kept comes from it.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.counts import count_transitions, normalised
from sttm.model.hmm.backward import draw_paths
from sttm.model.likelihood import on_corpus
from sttm.model.numerics.compiling import compiled
from sttm.model.numerics.simd import table
from sttm.model.numerics.variates import Stream
from sttm.model.parts.observations import levels_of

from ..chain import STARTING_PRIORS
from ..counted.groups import Bag, count_state_words
from .merging import MERGED_SHARE, Merges

States = NDArray[np.int32]

# Topics let states share common words. This stands in for that: a prior that follows frequency.
_MEAN_WORD_PRIOR, _FREQUENCY_POWER = 0.1, 0.75
# Sweeps after each batch of merges.
MERGED_SWEEPS = 2


class TopicFreeModel:
    """States for a corpus's documents, and the counts that follow from them.

    Levels of observations are numbered after the words. Each channel and observation is a range.
    """

    def __init__(self, corpus: Corpus, s: NDArray[Any], num_states: int, stream: Stream) -> None:
        self.corpus, self.levels, self.stream = corpus, levels_of(corpus), stream
        counts = [corpus.word_counts, *(each.level_counts for each in corpus.observations)]
        bounds = [*corpus.channel_offsets[:-1], *np.cumsum(list(map(len, counts)))]
        self.ranges = [slice(*pair) for pair in pairwise(bounds)]
        self.word_prior = (np.concatenate(counts) + 1.0) ** _FREQUENCY_POWER
        for words in self.ranges:
            self.word_prior[words] *= _MEAN_WORD_PRIOR / self.word_prior[words].mean()
        self.doubt = 0.0
        self._assign(s, num_states)

    def favour_common_words(self, doubt: float, shared: float) -> None:
        """Let words say less about a state, and rare words least.

        Args:
            doubt: A count that is added both to what a state has of a word and to what it would
                have by chance, so that their ratio stays near 1 for a rare word.
            shared: Each state's prior becomes this share of the corpus's own counts.
        """
        self.doubt = doubt
        if shared:
            self.word_prior[: self.corpus.num_words] = shared * (self.corpus.word_counts + 1e-3)

    def _assign(self, s: NDArray[Any], num_states: int) -> None:
        self.s, self.num_states = s.astype(np.int32), num_states
        self.transitions = count_transitions(self.corpus, self.s, num_states)
        self.word_states = np.empty((len(self.word_prior), num_states), np.uint32)
        self._count()

    def _count(self) -> None:
        corpus, levels = self.corpus, self.levels
        of_words, of_levels = np.split(self.word_states, [corpus.num_words])
        count_state_words(Bag.of(corpus.words, corpus.token_documents), self.s, of_words)
        count_state_words(Bag.of(levels.values, levels.documents), self.s, of_levels)

    def settle(self, sweeps: int) -> None:
        """Stochastic EM: draw paths under the posterior mean of the parameters, and count again."""
        emissions, levels = table(len(self.word_prior), self.num_states, np.float64), self.levels
        of_words, of_levels = np.split(emissions, [self.corpus.num_words])
        for _ in range(sweeps):
            for number, words in enumerate(self.ranges):
                given = self.word_states[words], self.word_prior[words], emissions[words]
                if self.doubt and number < self.corpus.num_channels:
                    _doubted_emissions(*given, self.doubt)
                else:
                    _mean_emissions(*given)
            pi = normalised(self.transitions + STARTING_PRIORS.gamma)
            hmm = on_corpus(self.corpus, pi, of_words)
            hmm = hmm.with_levels(levels.values, levels.offsets, of_levels)
            draw_paths(hmm, self.s, self.transitions, self.stream)
            self._count()

    def usual_states(self, sweeps: int) -> States:
        """Each document's commonest state over more sweeps, which is less noisy than one draw."""
        documents = np.arange(len(self.s))
        visits = np.zeros((len(self.s), self.num_states), np.uint8)
        for _ in range(sweeps):
            self.settle(1)
            visits[documents, self.s] += 1
        return visits.argmax(axis=1).astype(np.int32)

    def shrink(self, num_states: int, share: float = MERGED_SHARE) -> None:
        """Merge down to `num_states`, settling after each batch of merges."""
        while self.num_states > num_states:
            labels = self._merges().choose(num_states, share)
            self._assign(labels[self.s], int(labels.max()) + 1)
            self.settle(MERGED_SWEEPS)

    def _merges(self) -> Merges:
        merges, departures = Merges(self.num_states), self.transitions[:, : self.num_states]
        for words in self.ranges:
            merges.pool_rows(self.word_states[words], self.word_prior[words])
        merges.pool_rows(departures.transpose(0, 2, 1), STARTING_PRIORS.gamma)
        merges.pool_cells(self.transitions, STARTING_PRIORS.gamma)
        return merges


@compiled
def _mean_emissions(
    word_states: NDArray[np.uint32], word_prior: NDArray[np.float64], emissions: NDArray[np.float64]
) -> None:
    words, states = word_states.shape
    totals = np.zeros(states)
    for word in range(words):
        for state in range(states):
            totals[state] += word_states[word, state] + word_prior[word]
    for word in range(words):
        for state in range(states):
            emissions[word, state] = (word_states[word, state] + word_prior[word]) / totals[state]


@compiled
def _doubted_emissions(
    word_states: NDArray[np.uint32],
    word_prior: NDArray[np.float64],
    emissions: NDArray[np.float64],
    doubt: float,
) -> None:
    words, states = word_states.shape
    sizes, totals = np.zeros(states), np.zeros(states)
    for word in range(words):
        for state in range(states):
            sizes[state] += word_states[word, state]
    tokens = max(sizes.sum(), 1.0)
    for word in range(words):
        frequency, added = (word_states[word].sum() + 1e-3) / tokens, doubt + word_prior[word]
        for state in range(states):
            ratio = (word_states[word, state] + added) / (frequency * sizes[state] + added)
            emissions[word, state] = frequency * ratio
            totals[state] += frequency * ratio
    for word in range(words):
        for state in range(states):
            emissions[word, state] /= totals[state]
