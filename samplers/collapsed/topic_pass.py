"""One collapsed Gibbs update of every z.

Both ways of drawing here are exact. They differ in how they avoid weighing every topic again for
each token of a group.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.numerics.compiling import compiled, inlined
from sttm.model.numerics.simd import WIDTH, Lanes, load, repeated, store, table, total
from sttm.model.numerics.variates import (
    Stream,
    accumulate,
    find,
    pick_point,
    reweigh,
    running_sums,
    uniform,
)
from sttm.model.parameters import Priors

from ..conditionals import state_picks_topic, topic_picks_word
from ..counted.chain import CountedChain
from ..counted.groups import Groups, TopicLabels
from ..counted.topic_counts import TopicCounts

LARGE_GROUP = 16
# A difference smaller than this share of its terms has lost digits.
_CANCELLATION = 2.0**-12
# Stale weights, raised by this factor, stay above the true ones for many tokens.
_HEADROOM = 1.06
_MOST_TRIES = 3


class _Group(NamedTuple):
    word: int
    state: int
    topics: TopicLabels  # z of the whole corpus
    stop: int  # where this group ends in it


class _Scratch(NamedTuple):
    weights: NDArray[np.float64]
    running: NDArray[np.float64]


def update_topics(chain: CountedChain, large_group: int = LARGE_GROUP) -> None:
    """Draw each z given all else."""
    for channel in chain.channels:
        priors = channel.priors(chain.concentrations)
        pass_over_topics(channel.groups, channel.counts, priors, large_group, chain.stream)


@compiled
def pass_over_topics(
    groups: Groups, tables: TopicCounts, priors: Priors, large_group: int, stream: Stream
) -> None:
    """Draw each z from its conditional, a group at a time."""
    scratch = _Scratch(table(1, tables.num_topics, np.float64), running_sums(tables.num_topics))
    for number in range(groups.size[0]):
        start, stop = groups.offsets[number], groups.offsets[number + 1]
        group = _Group(groups.words[number], groups.states[number], groups.topics, stop)
        if stop - start < large_group:
            start = _stay_or_move(group, start, tables, priors, scratch, stream)
        _propose_and_accept(group, start, tables, priors, scratch, stream)


@inlined
def _stay_or_move(
    group: _Group,
    start: int,
    tables: TopicCounts,
    priors: Priors,
    scratch: _Scratch,
    stream: Stream,
) -> int:
    """Draw whether a token stays and, if not, where it goes. Most stay, which changes no weight.

    Sums are adjusted, not taken again. Returns the first token for which that would lose digits.
    """
    (word, state, topics, stop), (weights, running) = group, scratch
    lanes = weigh_topics(tables, priors, state, word, weights)
    mass = highest = total(lanes)
    for place in range(start, stop):
        old = topics[place]
        staying, leaving = _weight(tables, priors, state, word, old, 1), mass - weights[0, old]
        if staying + leaving < _CANCELLATION * highest:
            return place
        target = uniform(stream) * (staying + leaving) - staying
        if target <= 0:
            continue

        lanes = reweigh(lanes, weights, old, 0.0)
        new = topics[place] = np.uint16(find(target, lanes, weights, running, tables.num_topics))
        _add(tables, state, word, old, -1)
        _add(tables, state, word, new, 1)
        grown = _weight(tables, priors, state, word, new, 0)
        mass = staying + leaving + (grown - weights[0, new])
        lanes = reweigh(reweigh(lanes, weights, old, staying), weights, new, grown)
        highest = max(highest, mass)
    return stop


@inlined
def _propose_and_accept(
    group: _Group,
    start: int,
    tables: TopicCounts,
    priors: Priors,
    scratch: _Scratch,
    stream: Stream,
) -> None:
    """Rejection sampling: stale weights propose a topic, and its true weight accepts it."""
    (word, state, topics, stop), (weights, running) = group, scratch
    topic, tries = np.uint16(0), _MOST_TRIES
    for place in range(start, stop):
        _add(tables, state, word, topics[place], -1)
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
        topics[place], tries = topic, 0
        _add(tables, state, word, topic, 1)


@inlined
def weigh_topics(
    tables: TopicCounts, priors: Priors, state: int, word: int, weights: NDArray[np.float64]
) -> Lanes:
    """Put every topic's weight under the present counts in weights[0]; return each lane's sum."""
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
    return mass


@inlined
def _weight(
    tables: TopicCounts, priors: Priors, state: int, word: int, topic: Any, left_out: int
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
def _add(tables: TopicCounts, state: int, word: int, topic: Any, change: int) -> None:
    tables.state_topics[state, topic] += change
    tables.word_topics[word, topic] += change
    tables.topic_totals[0, topic] += change
