"""Tokens grouped by word and state.

The tokens of a group share one conditional, so a pass over z pays for the K weights once for each
group and not once for each token. The order depends on s and w, never on z, so it is a valid scan.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.compiling import compiled, inlined
from sttm.model.forward import Text
from sttm.samplers.tables import TopicTables

Topics = NDArray[np.uint16]


class Groups(NamedTuple):
    """The groups that have tokens, by word and then by state. A group keeps the corpus's order."""

    size: NDArray[np.int64]  # [0]: how many entries below are in use
    words: NDArray[np.uint32]  # [group]
    states: NDArray[np.uint32]  # [group]
    offsets: NDArray[np.uint32]  # [group], and one past the last
    topics: Topics  # z, in this order
    cursors: NDArray[np.uint32]  # [word, state], scratch

    @classmethod
    def empty(cls, tokens: int, words: int, states: int) -> "Groups":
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
def count_state_words(text: Text, s: NDArray[np.int32], counts: NDArray[np.uint32]) -> None:
    """Fill counts[word, state]."""
    counts[:] = 0
    for token in range(len(text.words)):
        counts[_cell(text, s, token)] += np.uint32(1)


@compiled
def regroup(text: Text, s: NDArray[np.int32], groups: Groups) -> None:
    """Find the groups of s. Their topics are left for the caller to fill."""
    count_state_words(text, s, groups.cursors)
    group, offset = np.uint64(0), np.uint32(0)
    for word in range(groups.cursors.shape[0]):
        for state in range(groups.cursors.shape[1]):
            groups.words[group], groups.states[group], groups.offsets[group] = word, state, offset
            offset += groups.cursors[word, state]
            group += np.uint64(groups.cursors[word, state] > 0)
    groups.offsets[group], groups.size[0] = offset, group


@compiled
def copy_topics(
    text: Text, s: NDArray[np.int32], groups: Groups, z: Topics, to_groups: bool
) -> None:
    """Copy z from the corpus's order to the groups', or back."""
    for group in range(groups.size[0]):
        groups.cursors[groups.words[group], groups.states[group]] = groups.offsets[group]
    for token in range(len(text.words)):
        cell = _cell(text, s, token)
        place = groups.cursors[cell]
        groups.cursors[cell] = place + np.uint32(1)
        if to_groups:
            groups.topics[place] = z[token]
        else:
            z[token] = groups.topics[place]


@compiled
def recount(groups: Groups, tables: TopicTables) -> None:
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
        tables.topic_totals[0, topic] = tables.state_topics[:, topic].sum()


@inlined
def _cell(text: Text, s: NDArray[np.int32], token: int) -> tuple[np.uint32, np.uint64]:
    """A token's word and state. A loop over documents would mispredict the end of each."""
    return text.words[token], np.uint64(s[text.token_documents[token]])
