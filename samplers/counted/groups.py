"""Tokens grouped by word and state.

The tokens of a group share one conditional, so a pass over z pays for the K weights once for each
group and not once for each token. The order depends on s and w, never on z, so it is a valid scan.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.numerics.compiling import compiled, inlined

from .topic_counts import TopicCounts

TopicLabels = NDArray[np.uint16]


class Tokens(NamedTuple):
    """The arrays of a corpus that compiled passes read."""

    words: NDArray[np.uint32]
    documents: NDArray[np.uint32]  # [token]
    document_offsets: NDArray[np.int64]
    sequence_offsets: NDArray[np.int64]
    contexts: NDArray[np.uint32]

    @classmethod
    def of(cls, corpus: Corpus) -> Tokens:
        # Unsigned indices spare Numba a test for negative ones at every token.
        return cls(
            corpus.words.view(np.uint32),
            corpus.token_documents.view(np.uint32),
            corpus.document_offsets,
            corpus.sequence_offsets,
            corpus.contexts.view(np.uint32),
        )


class Bag(NamedTuple):
    """Some tokens, in the corpus's order."""

    words: NDArray[np.uint32]
    documents: NDArray[np.uint32]

    @classmethod
    def of(cls, words: NDArray[np.int32], documents: NDArray[np.int32]) -> Bag:
        return cls(words.view(np.uint32), documents.view(np.uint32))


class Groups(NamedTuple):
    """The groups that have tokens, by word and then by state. A group keeps the corpus's order."""

    size: NDArray[np.int64]  # [0]: how many entries below are in use
    words: NDArray[np.uint32]  # [group]
    states: NDArray[np.uint32]  # [group]
    offsets: NDArray[np.uint32]  # [group], and one past the last
    topics: TopicLabels  # z, in this order
    cursors: NDArray[np.uint32]  # [word, state], scratch

    @classmethod
    def empty(cls, tokens: int, words: int, states: int) -> Groups:
        most = min(tokens, words * states) + 1
        return cls(
            np.zeros(1, np.int64),
            np.zeros(most, np.uint32),
            np.zeros(most, np.uint32),
            np.zeros(most, np.uint32),
            np.zeros(tokens, np.uint16),
            np.zeros((words, states), np.uint32),
        )


@compiled
def count_state_words(tokens: Bag, s: NDArray[np.int32], counts: NDArray[np.uint32]) -> None:
    """Fill counts[word, state]."""
    counts[:] = 0
    for token in range(len(tokens.words)):
        counts[_cell(tokens, s, token)] += np.uint32(1)


@compiled
def regroup(tokens: Bag, s: NDArray[np.int32], groups: Groups) -> None:
    """Find the groups of s. Their topics are left for the caller to fill."""
    count_state_words(tokens, s, groups.cursors)
    group, offset = np.uint64(0), np.uint32(0)
    for word in range(groups.cursors.shape[0]):
        for state in range(groups.cursors.shape[1]):
            groups.words[group], groups.states[group], groups.offsets[group] = word, state, offset
            offset += groups.cursors[word, state]
            group += np.uint64(groups.cursors[word, state] > 0)
    groups.offsets[group], groups.size[0] = offset, group


@compiled
def copy_topics(
    tokens: Bag, s: NDArray[np.int32], groups: Groups, z: TopicLabels, to_groups: bool
) -> None:
    """Copy z from the corpus's order to the groups', or back."""
    for group in range(groups.size[0]):
        groups.cursors[groups.words[group], groups.states[group]] = groups.offsets[group]
    for token in range(len(tokens.words)):
        cell = _cell(tokens, s, token)
        place = groups.cursors[cell]
        groups.cursors[cell] = place + np.uint32(1)
        if to_groups:
            groups.topics[place] = z[token]
        else:
            z[token] = groups.topics[place]


@compiled
def recount(groups: Groups, tables: TopicCounts) -> None:
    """Fill the tables from the groups' topics."""
    tables.state_topics[:] = 0
    tables.word_topics[:] = 0
    for group in range(groups.size[0]):
        word, state = groups.words[group], groups.states[group]
        for place in range(groups.offsets[group], groups.offsets[group + 1]):
            topic = groups.topics[place]
            tables.state_topics[state, topic] += 1
            tables.word_topics[word, topic] += 1
    for topic in range(tables.num_topics):
        tables.topic_totals[0, topic] = 0
        for state in range(len(tables.state_topics)):
            tables.topic_totals[0, topic] += tables.state_topics[state, topic]


@inlined
def _cell(tokens: Bag, s: NDArray[np.int32], token: int) -> tuple[np.uint32, np.uint64]:
    """A token's word and state. A loop over documents would mispredict the end of each."""
    return tokens.words[token], np.uint64(s[tokens.documents[token]])
