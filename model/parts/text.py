"""The words of one channel: z[i] ~ theta[s[t]], and w[i] ~ phi[z[i]].

With z summed out, a state emits words from theta @ phi. The forward algorithm takes that table and
the words themselves, and so never builds this part's table of log likelihoods.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..corpus import Corpus
from .part import Cells, CountTable

# NSZ and NZW of the derivation.
STATE_TOPICS = CountTable("state_topics", ("state", "topic"), "theta", "alpha")
TOPIC_WORDS = CountTable("topic_words", ("topic", "word"), "phi", "beta")


@dataclass(frozen=True)
class TextPart:
    """`channel` is None in a corpus without channels. Otherwise it ends each of the names."""

    num_topics: int
    channel: int | None = None

    @cached_property
    def state_topics(self) -> CountTable:
        return STATE_TOPICS.numbered(self.channel)

    @cached_property
    def topic_words(self) -> CountTable:
        return TOPIC_WORDS.numbered(self.channel)

    @property
    def tables(self) -> tuple[CountTable, ...]:
        return self.state_topics, self.topic_words

    def words(self, corpus: Corpus) -> slice:
        """This channel's range of the vocabulary."""
        return slice(*corpus.channel_offsets[self.channel or 0 :][:2].tolist())

    def tokens(self, corpus: Corpus) -> NDArray[np.int64]:
        """The positions of this channel's tokens."""
        return np.flatnonzero(corpus.token_channels == (self.channel or 0))

    def sizes(self, corpus: Corpus) -> dict[str, int]:
        words = self.words(corpus)
        return {"topic": self.num_topics, self.topic_words.axes[-1]: words.stop - words.start}

    def cells(self, corpus: Corpus, s: NDArray[Any], z: NDArray[Any]) -> list[Cells]:
        tokens = self.tokens(corpus)
        tokens = tokens[z[tokens] < self.num_topics]  # The others came from subjects.
        words = corpus.words[tokens] - self.words(corpus).start
        return [(s[corpus.token_documents[tokens]], z[tokens]), (z[tokens], words)]


def emission_weights(state_topics: NDArray[Any], alpha: Any, beta: Any, words: int) -> NDArray[Any]:
    """(..., S, K) the posterior mean of theta @ phi is these weights @ (NZW + beta)."""
    theta = state_topics + alpha
    theta /= theta.sum(axis=-1, keepdims=True)
    return theta / (state_topics.sum(axis=-2, keepdims=True) + words * beta)
