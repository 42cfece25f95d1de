"""One channel of a chain: the tokens that came from their states, their topics and their counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.numerics.compiling import compiled
from sttm.model.parameters import Priors
from sttm.model.parts.part import Arrays
from sttm.model.parts.text import TextPart

from .groups import Bag, Groups, TopicLabels, copy_topics, recount, regroup
from .subjects import SubjectLabels
from .topic_counts import TopicCounts


class Channel:
    """A move on z sees a channel as a plain corpus. Its words are numbered from 0."""

    def __init__(self, part: TextPart, corpus: Corpus, states: int) -> None:
        self.part, self.words = part, part.words(corpus)
        self.num_words = self.words.stop - self.words.start
        self.places: Any = slice(None)  # of all its tokens in the corpus
        self._all = Bag.of(corpus.words, corpus.token_documents)
        if part.channel is not None:
            self.places = part.tokens(corpus)
            words = corpus.words[self.places] - np.int32(self.words.start)
            self._all = Bag.of(words, corpus.token_documents[self.places])
        self.bag, size = self._all, len(self._all.words)
        self._room = Bag(np.empty(size, np.uint32), np.empty(size, np.uint32))
        self.groups = Groups.empty(size, self.num_words, states)
        self.counts = TopicCounts.empty(states, part.num_topics, self.num_words)

    def priors(self, concentrations: Mapping[str, float]) -> Priors:
        alpha, beta = self.part.state_topics.prior, self.part.topic_words.prior
        return Priors(concentrations[alpha], concentrations[beta], concentrations["gamma"])

    def tables(self) -> Arrays:
        part, topics = self.part, self.part.num_topics
        return {
            part.state_topics.name: self.counts.state_topics[:, :topics],
            part.topic_words.name: self.counts.word_topics[:, :topics].T,
        }

    def follow(self, s: NDArray[np.int32], y: SubjectLabels | None) -> None:
        """Regroup the tokens that no subject has. The caller fills their topics."""
        if y is not None:
            size = _keep_own(self._all, y[self.places], self._room)
            self.bag = Bag(self._room.words[:size], self._room.documents[:size])
        regroup(self.bag, s, self.groups)

    def topics(self, s: NDArray[np.int32]) -> TopicLabels:
        """The topics of `bag`, in its order."""
        z = np.empty(len(self.bag.words), np.uint16)
        copy_topics(self.bag, s, self.groups, z, False)
        return z

    def set_topics(self, s: NDArray[np.int32], z: TopicLabels) -> None:
        copy_topics(self.bag, s, self.groups, z, True)
        recount(self.groups, self.counts)


@compiled
def _keep_own(tokens: Bag, y: SubjectLabels, kept: Bag) -> int:
    size = np.uint64(0)
    for token in range(len(y)):
        kept.words[size], kept.documents[size] = tokens.words[token], tokens.documents[token]
        size += np.uint64(y[token] < 0)
    return int(size)
