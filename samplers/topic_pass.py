"""One collapsed Gibbs update of every z."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.compiling import compiled, inlined
from sttm.model.parameters import Priors
from sttm.model.simd import WIDTH, last, load, repeated, store, table, total
from sttm.samplers.conditionals import state_picks_topic, topic_picks_word
from sttm.samplers.groups import Groups
from sttm.samplers.tables import TopicTables
from sttm.samplers.variates import Stream, accumulate, pick, running_sums, uniform

# A difference smaller than this share of its terms has lost digits, and is summed again.
_CANCELLATION = 2.0**-12


@compiled
def update_topics(groups: Groups, tables: TopicTables, priors: Priors, stream: Stream) -> None:
    """Draw each z from its conditional, in two steps: whether it stays, and if not, where it goes.

    Most tokens stay, and then no count or weight changes.
    """
    weights = table(1, tables.num_topics, np.float64)
    running = running_sums(tables.num_topics)
    for group in range(groups.size[0]):
        word, state = groups.words[group], groups.states[group]
        mass = weigh_topics(tables, priors, state, word, weights)
        for place in range(groups.offsets[group], groups.offsets[group + 1]):
            old = groups.topics[place]
            staying = _weight(tables, priors, state, word, old, 1)
            leaving = mass - weights[0, old]
            if staying + leaving < _CANCELLATION * mass:
                counted, weights[0, old] = weights[0, old], 0.0
                leaving = last(accumulate(weights, 0, running))
                weights[0, old] = counted
            if uniform(stream) * (staying + leaving) <= staying:
                continue

            weights[0, old] = 0.0
            ends = accumulate(weights, 0, running)
            new = np.uint16(pick(ends, running, tables.num_topics, stream))
            groups.topics[place] = new
            _add(tables, state, word, old, -1)
            _add(tables, state, word, new, 1)
            weights[0, old] = staying
            grown = _weight(tables, priors, state, word, new, 0)
            mass = last(ends) + staying + (grown - weights[0, new])
            weights[0, new] = grown


@inlined
def weigh_topics(
    tables: TopicTables, priors: Priors, state: int, word: int, weights: NDArray[np.float64]
) -> float:
    """Put every topic's weight under the counts as they stand in weights[0]; return their sum."""
    mass = repeated(0.0)
    for first in range(0, weights.shape[1], WIDTH):
        weight = _product(
            load(tables.state_topics, state, first),
            load(tables.word_topics, word, first),
            load(tables.topic_totals, 0, first),
            priors,
            len(tables.word_topics),
        )
        store(weights, 0, first, weight)
        mass += weight
    return total(mass)


@inlined
def _weight(
    tables: TopicTables, priors: Priors, state: int, word: int, topic: Any, left_out: int
) -> float:
    return _product(
        tables.state_topics[state, topic] - left_out,
        tables.word_topics[word, topic] - left_out,
        tables.topic_totals[0, topic] - left_out,
        priors,
        len(tables.word_topics),
    )


@inlined
def _product(
    state_topic: Any, topic_word: Any, topic_total: Any, priors: Priors, words: int
) -> Any:
    return state_picks_topic(state_topic, priors.alpha) * topic_picks_word(
        topic_word, topic_total, priors.beta, words
    )


@inlined
def _add(tables: TopicTables, state: int, word: int, topic: Any, change: int) -> None:
    tables.state_topics[state, topic] += change
    tables.word_topics[word, topic] += change
    tables.topic_totals[0, topic] += change
