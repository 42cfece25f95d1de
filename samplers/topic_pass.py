"""One collapsed Gibbs update of every z.

Both ways of drawing here are exact. They differ in how they avoid weighing every topic again for
each token of a group.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.compiling import compiled, inlined
from sttm.model.parameters import Priors
from sttm.model.simd import WIDTH, last, load, repeated, store, table, total
from sttm.samplers.conditionals import state_picks_topic, topic_picks_word
from sttm.samplers.groups import Groups
from sttm.samplers.tables import TopicTables
from sttm.samplers.variates import Stream, accumulate, pick, pick_point, running_sums, uniform

LARGE_GROUP = 12
# A difference smaller than this share of its terms has lost digits, and is summed again.
_CANCELLATION = 2.0**-12
# Stale weights, raised by this factor, stay above the true ones for many tokens.
_HEADROOM = 1.06
_MOST_TRIES = 3


class _Scratch(NamedTuple):
    weights: NDArray[np.float64]
    running: NDArray[np.float64]


@compiled
def update_topics(
    groups: Groups, tables: TopicTables, priors: Priors, large_group: int, stream: Stream
) -> None:
    """Draw each z from its conditional, a group at a time."""
    weights = table(1, tables.num_topics, np.float64)
    scratch = _Scratch(weights, running_sums(tables.num_topics))
    for group in range(groups.size[0]):
        if groups.offsets[group + 1] - groups.offsets[group] < large_group:
            _stay_or_move(groups, group, tables, priors, scratch, stream)
        else:
            _propose_and_accept(groups, group, tables, priors, scratch, stream)


@inlined
def _stay_or_move(
    groups: Groups,
    group: int,
    tables: TopicTables,
    priors: Priors,
    scratch: _Scratch,
    stream: Stream,
) -> None:
    """Draw whether a token stays and, if not, where it goes. Most stay, which changes no weight."""
    word, state, (weights, running) = groups.words[group], groups.states[group], scratch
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
def _propose_and_accept(
    groups: Groups,
    group: int,
    tables: TopicTables,
    priors: Priors,
    scratch: _Scratch,
    stream: Stream,
) -> None:
    """Rejection sampling: stale weights propose a topic, and its true weight accepts it."""
    word, state, (weights, running) = groups.words[group], groups.states[group], scratch
    topic, tries = np.uint16(0), _MOST_TRIES
    for place in range(groups.offsets[group], groups.offsets[group + 1]):
        _add(tables, state, word, groups.topics[place], -1)
        # Leaving a topic lowers its weight, so only the topic last joined can outgrow its bound.
        joined = _weight(tables, priors, state, word, topic, 0)
        if tries == 0 and joined > _HEADROOM * weights[0, topic]:
            weights[0, topic] = _HEADROOM * joined
            ends = accumulate(weights, 0, running)
            proposal = pick_point(ends, running, tables.num_topics, stream)
        while True:
            if tries == _MOST_TRIES:
                weigh_topics(tables, priors, state, word, weights)
                ends, tries = accumulate(weights, 0, running), 0
                proposal = pick_point(ends, running, tables.num_topics, stream)
            topic, height = np.uint16(proposal[0]), proposal[1]
            # Drawn a step early, the next proposal is ready even when this one is rejected.
            proposal = pick_point(ends, running, tables.num_topics, stream)
            if _HEADROOM * height < _weight(tables, priors, state, word, topic, 0):
                break
            tries += 1
        groups.topics[place], tries = topic, 0
        _add(tables, state, word, topic, 1)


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
