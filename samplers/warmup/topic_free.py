"""A hidden Markov model with no topics, in which warm-up searches for good states.

With no z to hold documents in place it settles in a few sweeps, and the evidence for merging two
states has a closed form. It only proposes starting points: no draw that is kept comes from it.
"""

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

from ..chain import STARTING_PRIORS
from ..counted.groups import Tokens, count_state_words
from .merging import MERGED_SHARE, Merges

States = NDArray[np.int32]

# Topics let states share common words. This stands in for that: a prior that follows frequency.
_MEAN_WORD_PRIOR, _FREQUENCY_POWER = 0.1, 0.75
# Sweeps after each batch of merges.
MERGED_SWEEPS = 2


class TopicFreeModel:
    """States for a corpus's documents, and the counts that follow from them."""

    def __init__(self, corpus: Corpus, s: NDArray[Any], num_states: int, stream: Stream) -> None:
        self.corpus, self.tokens, self.stream = corpus, Tokens.of(corpus), stream
        weights = (corpus.word_counts + 1.0) ** _FREQUENCY_POWER
        self.word_prior = weights * (_MEAN_WORD_PRIOR / weights.mean())
        self._assign(s, num_states)

    def _assign(self, s: NDArray[Any], num_states: int) -> None:
        self.s, self.num_states = s.astype(np.int32), num_states
        self.transitions = count_transitions(self.corpus, self.s, num_states)
        self.word_states = np.empty((self.corpus.num_words, num_states), np.uint32)
        count_state_words(self.tokens, self.s, self.word_states)

    def settle(self, sweeps: int) -> None:
        """Stochastic EM: draw paths under the posterior mean of the parameters, and count again."""
        emissions = table(self.corpus.num_words, self.num_states, np.float64)
        for _ in range(sweeps):
            _mean_emissions(self.word_states, self.word_prior, emissions)
            pi = normalised(self.transitions + STARTING_PRIORS.gamma)
            draw_paths(on_corpus(self.corpus, pi, emissions), self.s, self.transitions, self.stream)
            count_state_words(self.tokens, self.s, self.word_states)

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
        merges.pool_rows(self.word_states, self.word_prior)
        merges.pool_rows(departures.transpose(0, 2, 1), STARTING_PRIORS.gamma)
        merges.pool_cells(self.transitions, STARTING_PRIORS.gamma)
        return merges


@compiled
def _mean_emissions(
    word_states: NDArray[np.uint32], word_prior: NDArray[np.float64], emissions: NDArray[np.float64]
) -> None:
    words, states = word_states.shape
    totals = np.full(states, word_prior.sum())
    for word in range(words):
        for state in range(states):
            totals[state] += word_states[word, state]
    for word in range(words):
        for state in range(states):
            emissions[word, state] = (word_states[word, state] + word_prior[word]) / totals[state]
