"""The count tables that compiled moves update in place."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.numerics.simd import table


class TopicCounts(NamedTuple):
    """NSZ and NZW, with the topics along a padded last axis."""

    num_topics: int
    state_topics: NDArray[np.int32]  # [state, topic]
    word_topics: NDArray[np.int32]  # [word, topic]
    topic_totals: NDArray[np.float64]  # [0, topic]

    @classmethod
    def empty(cls, states: int, topics: int, words: int) -> TopicCounts:
        totals = table(1, topics, np.float64)
        totals[0, topics:] = np.inf  # This gives the padding no weight.
        return cls(topics, table(states, topics, np.int32), table(words, topics, np.int32), totals)
