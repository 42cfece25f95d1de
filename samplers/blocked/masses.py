"""The posterior of theta and phi given s, with z summed out, in coordinates that suit a glide.

One table holds a mass for each state and topic, and below those one for each word and topic.
theta is a state's row over its sum, and phi is a topic's column of words over its sum. Neither sum
is part of the model, so each gets a distribution that makes a mass about as large as its count:

    a state's sum ~ Gamma(its tokens + K alpha)
    log(a topic's sum over words) ~ Normal(log(size), variance 1 / (size + 1))

where a topic's size is its sum over states, plus V beta. A mass's position is 2 sqrt(mass) where
the mass is large. The likelihood then bends about equally in every direction, so one step size
suits every corpus. Small masses are stretched over the negative positions, to remove the pole
that a sparse prior has at 0.
"""

import math
from typing import NamedTuple

import numpy as np

from sttm.model.hmm.arrays import Floats
from sttm.model.numerics.compiling import inlined
from sttm.model.numerics.gammas import column_normalisers, draw_gammas, log2
from sttm.model.numerics.products import SMALLEST_PROBABILITY
from sttm.model.numerics.simd import WIDTH, larger, load, repeated, square_root, store, table, total
from sttm.model.numerics.variates import Stream, spawn_generator
from sttm.model.parameters import Priors

from ..counted.groups import Groups
from ..counted.topic_counts import TopicCounts

# sqrt(mass) = (position + sqrt(position^2 + _BEND)) / 4
_BEND = 8.0
# The two sides of a table.
_STATES, _WORDS = 0, 1


class Masses(NamedTuple):
    """A point, and what `evaluate` finds there. The padding is too light to move or to matter."""

    num_topics: int
    positions: Floats  # [state and then word, topic], as are the next three
    values: Floats
    slopes: Floats  # d log(sqrt(mass)) / d position
    forces: Floats  # d log density / d position
    sums: Floats  # [side, topic]
    sum_forces: Floats  # [side, topic]: d log density / d sum
    state_weights: Floats  # [state, topic]: the mass, over the topic's sum over words

    @classmethod
    def empty(cls, states: int, topics: int, words: int) -> Masses:
        heights = [states + words] * 4 + [2, 2, states]
        return cls(topics, *(table(rows, topics, np.float64) for rows in heights))


def draw_masses(counts: TopicCounts, priors: Priors, masses: Masses, stream: Stream) -> None:
    """Draw the positions given z."""
    values, topics = masses.values, counts.num_topics
    of_states, of_words = np.split(values, [len(counts.state_topics)])
    draw_gammas(counts.state_topics, topics, priors.alpha, of_states, stream)
    draw_gammas(counts.word_topics, topics, priors.beta, of_words, stream)
    sizes = of_states.sum(axis=0) + len(of_words) * priors.beta
    sums = sizes * spawn_generator(stream).lognormal(0, 1 / np.sqrt(sizes + 1))
    of_words *= sums / column_normalisers(of_words, topics, priors.beta, stream)
    values[:, topics:] = SMALLEST_PROBABILITY
    roots = np.sqrt(values)
    masses.positions[:] = 2 * roots - (_BEND / 8) / roots


@inlined
def evaluate(masses: Masses, groups: Groups, priors: Priors, with_density: bool) -> float:
    """Fill the tables from the positions. Returns the log density if asked, as logs are slow."""
    _place(masses)
    density = _likelihood(masses, groups, with_density) + _sums_prior(masses, priors.beta)
    states, cells = len(masses.state_weights), repeated(0.0)
    for row in range(len(masses.values)):
        side, prior = (_STATES, priors.alpha) if row < states else (_WORDS, priors.beta)
        for first in range(0, masses.values.shape[1], WIDTH):
            mass, slope = load(masses.values, row, first), load(masses.slopes, row, first)
            by_mass = load(masses.forces, row, first) + load(masses.sum_forces, side, first)
            by_jacobian = slope * load(masses.positions, row, first)
            store(masses.forces, row, first, slope * (2 * (mass * by_mass + prior) - by_jacobian))
            if with_density:
                cells += prior * log2(mass) + log2(slope)
    return density + math.log(2) * total(cells) if with_density else math.nan


@inlined
def _place(masses: Masses) -> None:
    """Find the masses, their slopes, their sums and the states' weights, and clear the forces."""
    states, (rows, columns) = len(masses.state_weights), masses.values.shape
    for first in range(0, columns, WIDTH):
        for side in (_STATES, _WORDS):
            sums = repeated(0.0)
            for row in range(0, states) if side == _STATES else range(states, rows):
                position = load(masses.positions, row, first)
                radius = square_root(position * position + _BEND)
                # This form subtracts nothing, and takes one division for both results.
                reach = radius + larger(position, 0 - position)
                inverse = 1 / (radius * reach)
                root = (_BEND / 4) * radius * inverse + 0.5 * larger(position, 0)
                store(masses.values, row, first, root * root)
                store(masses.slopes, row, first, reach * inverse)
                store(masses.forces, row, first, 0.0)
                sums += root * root
            store(masses.sums, side, first, sums)
        for state in range(states):
            weight = load(masses.values, state, first) / load(masses.sums, _WORDS, first)
            store(masses.state_weights, state, first, weight)


@inlined
def _likelihood(masses: Masses, groups: Groups, with_density: bool) -> float:
    """Sum count * log(weights . masses) over groups, and put its gradient in the forces."""
    weights, values, forces = masses.state_weights, masses.values, masses.forces
    density = 0.0
    for group in range(groups.size[0]):
        state, word = groups.states[group], len(weights) + groups.words[group]
        products = repeated(0.0)
        for first in range(0, values.shape[1], WIDTH):
            products += load(weights, state, first) * load(values, word, first)
        count, expected = groups.offsets[group + 1] - groups.offsets[group], total(products)
        if with_density:
            density += count * math.log(expected)
        ratio = count / expected
        for first in range(0, values.shape[1], WIDTH):
            on_word, on_state = load(weights, state, first), load(values, word, first)
            store(forces, word, first, load(forces, word, first) + ratio * on_word)
            store(forces, state, first, load(forces, state, first) + ratio * on_state)
    return density


@inlined
def _sums_prior(masses: Masses, beta: float) -> float:
    """The log prior's terms in the sums. It also takes the gradient from weights to masses."""
    states, density = len(masses.state_weights), 0.0
    smoothing = (len(masses.values) - states) * beta
    for topic in range(masses.num_topics):
        over_states, over_words = masses.sums[_STATES, topic], masses.sums[_WORDS, topic]
        tokens = 0.0
        for state in range(states):
            masses.forces[state, topic] /= over_words
            tokens += masses.forces[state, topic] * masses.values[state, topic]
        size = over_states + smoothing
        gap, precision = math.log(over_words / size), size + 1
        density += 0.5 * (math.log(precision) - precision * gap**2)
        density -= over_states + smoothing * math.log(over_words)
        by_size = 0.5 * (1 / precision - gap**2) + precision * gap / size
        masses.sum_forces[_STATES, topic] = by_size - 1
        masses.sum_forces[_WORDS, topic] = -(tokens + smoothing + precision * gap) / over_words
    return density
