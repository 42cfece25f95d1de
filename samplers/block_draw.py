"""The blocked move: draw the parameters, then whole paths with z summed out, then z afresh.

Each step is an exact conditional draw in the uncollapsed model. Dropping the parameters afterwards
leaves a draw from the collapsed posterior.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.compiling import as_int, compiled
from sttm.model.forward import HiddenMarkovModel, Text, filter_sequence, longest
from sttm.model.parameters import Priors
from sttm.model.simd import WIDTH, load, repeated, store, table
from sttm.samplers.gammas import draw_gammas, normaliser
from sttm.samplers.groups import Groups
from sttm.samplers.tables import TopicTables
from sttm.samplers.variates import Stream, accumulate, pick, running_sums

Floats = NDArray[np.float64]


class Drawn(NamedTuple):
    """Room for one draw of the parameters. theta[c, j] * phi[j, w] is the product of two cells."""

    hmm: HiddenMarkovModel
    state_topics: Floats  # [state, topic]: theta, over the sum of the topic's word weights
    word_topics: Floats  # [word, topic]: phi, not normalised

    @classmethod
    def empty(cls, contexts: int, states: int, topics: int, words: int) -> "Drawn":
        rows = contexts * (states + 1), contexts * states, words
        return cls(
            HiddenMarkovModel(states, *(table(size, states, np.float64) for size in rows)),
            table(states, topics, np.float64),
            table(words, topics, np.float64),
        )


@compiled
def draw_parameters(
    transitions: NDArray[np.int32],
    tables: TopicTables,
    priors: Priors,
    drawn: Drawn,
    stream: Stream,
) -> None:
    """Draw pi, theta and phi given the counts, and sum z out into the emissions."""
    hmm, states, topics = drawn.hmm, drawn.hmm.num_states, tables.num_topics
    draw_gammas(transitions.reshape(-1, states), states, priors.gamma, hmm.outgoing, stream)
    draw_gammas(tables.state_topics, topics, priors.alpha, drawn.state_topics, stream)
    draw_gammas(tables.word_topics, topics, priors.beta, drawn.word_topics, stream)

    for row in range(len(hmm.outgoing)):
        context, previous = divmod(row, states + 1)
        draws = hmm.outgoing[row, :states]
        scale = 1 / normaliser(draws, draws.sum(), priors.gamma, stream)
        for state in range(states):
            hmm.outgoing[row, state] *= scale
            if previous < states:
                hmm.incoming[context * states + state, previous] = hmm.outgoing[row, state]

    topic_sums = table(1, topics, np.float64)
    for word in range(len(drawn.word_topics)):
        for first in range(0, topics, WIDTH):
            store(
                topic_sums,
                0,
                first,
                load(topic_sums, 0, first) + load(drawn.word_topics, word, first),
            )
    for topic in range(topics):
        column = drawn.word_topics[:, topic]
        topic_sums[0, topic] = normaliser(column, topic_sums[0, topic], priors.beta, stream)
    topic_states = table(topics, states, np.float64)
    for state in range(states):
        draws = drawn.state_topics[state, :topics]
        scale = 1 / normaliser(draws, draws.sum(), priors.alpha, stream)
        for topic in range(topics):
            drawn.state_topics[state, topic] *= scale / topic_sums[0, topic]
            topic_states[topic, state] = drawn.state_topics[state, topic]

    for word in range(len(drawn.word_topics)):
        for first in range(0, states, WIDTH):
            emission = repeated(0.0)
            for topic in range(topics):
                emission += load(topic_states, topic, first) * drawn.word_topics[word, topic]
            store(hmm.emissions, word, first, emission)


@compiled
def draw_paths(
    text: Text,
    hmm: HiddenMarkovModel,
    s: NDArray[np.int32],
    transitions: NDArray[np.int32],
    stream: Stream,
) -> float:
    """Draw s by forward filtering and backward sampling, and count its transitions.

    Returns log p(w | pi, theta, phi).
    """
    states = hmm.num_states
    filtered = table(longest(text.sequence_offsets), states, np.float64)
    products, running = table(2, states, np.float64), running_sums(states)
    transitions[:] = 0
    log_likelihood = 0.0
    for sequence in range(len(text.sequence_offsets) - 1):
        start, stop = text.sequence_offsets[sequence], text.sequence_offsets[sequence + 1]
        log_likelihood += filter_sequence(text, sequence, hmm, filtered, products)
        state = pick(accumulate(filtered, stop - start - 1, running), running, states, stream)
        for document in range(stop - 1, start, -1):
            s[document], context = state, as_int(text.contexts[document])
            for first in range(0, states, WIDTH):
                step = load(hmm.incoming, context * states + state, first)
                store(products, 0, first, step * load(filtered, document - start - 1, first))
            previous = pick(accumulate(products, 0, running), running, states, stream)
            transitions[context, previous, state] += 1
            state = previous
        s[start] = state
        transitions[text.contexts[start], states, state] += 1
    return log_likelihood


@compiled
def draw_topics(groups: Groups, drawn: Drawn, topics: int, stream: Stream) -> None:
    """Draw every z given its state, its word and the parameters."""
    weights, running = table(1, topics, np.float64), running_sums(topics)
    for group in range(groups.size[0]):
        word, state = groups.words[group], groups.states[group]
        for first in range(0, topics, WIDTH):
            weight = load(drawn.state_topics, state, first) * load(drawn.word_topics, word, first)
            store(weights, 0, first, weight)
        ends = accumulate(weights, 0, running)
        for place in range(groups.offsets[group], groups.offsets[group + 1]):
            groups.topics[place] = pick(ends, running, topics, stream)
