"""The blocked move: draw the parameters, then whole paths with z summed out, then z afresh.

Each step is an exact conditional draw in the uncollapsed model. Dropping the parameters afterwards
leaves a draw from the collapsed posterior.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.counts import draw_parameters
from sttm.model.hmm.arrays import Floats, HiddenMarkovModel
from sttm.model.hmm.backward import draw_paths
from sttm.model.likelihood import on_corpus, with_parts
from sttm.model.numerics.compiling import compiled
from sttm.model.numerics.gammas import draw_gammas, normaliser
from sttm.model.numerics.simd import WIDTH, load, repeated, store, table
from sttm.model.numerics.variates import Stream, accumulate, pick, running_sums, spawn_generator
from sttm.model.parameters import Priors

from ..counted.chain import CountedChain
from ..counted.groups import Groups, recount
from ..counted.topic_counts import TopicCounts


class Drawn(NamedTuple):
    """Room for one draw of the parameters. theta[c, j] * phi[j, w] is the product of two cells."""

    hmm: HiddenMarkovModel
    state_topics: Floats  # [state, topic]: theta, over the sum of the topic's word weights
    word_topics: Floats  # [word, topic]: phi, not normalised

    @classmethod
    def empty(cls, chain: CountedChain) -> "Drawn":
        states, topics, corpus = chain.model.num_states, chain.model.num_topics, chain.corpus
        emissions = table(corpus.num_words, states, np.float64)
        return cls(
            on_corpus(corpus, np.zeros(chain.transitions.shape), emissions),
            table(states, topics, np.float64),
            table(corpus.num_words, topics, np.float64),
        )


def draw_block(chain: CountedChain, source: CountedChain | None = None) -> float:
    """Draw s and z given parameters drawn from the counts of `source`, by default this chain.

    Returns the log likelihood of the corpus under those parameters.
    """
    source, stream = source or chain, chain.stream
    drawn = chain.scratch = chain.scratch or Drawn.empty(chain)
    chain.concentrations |= source.concentrations
    _draw_plain_parameters(source.transitions, source.topic_counts, chain.priors(), drawn, stream)
    hmm = drawn.hmm
    if parts := chain.model.added_parts:
        tables = [table for part in parts for table in part.tables]
        counts, generator = source.added_counts, spawn_generator(stream)
        parameters = draw_parameters(tables, counts, chain.concentrations, generator)
        hmm = with_parts(hmm, parts, chain.corpus, parameters)
    log_likelihood = draw_paths(hmm, chain.s, chain.transitions, stream)
    chain.follow_states()
    draw_topics(chain.groups, drawn.state_topics, drawn.word_topics, chain.model.num_topics, stream)
    recount(chain.groups, chain.topic_counts)
    return log_likelihood


@compiled
def _draw_plain_parameters(
    transitions: NDArray[np.int32],
    tables: TopicCounts,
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
def draw_topics(
    groups: Groups, state_topics: Floats, word_topics: Floats, topics: int, stream: Stream
) -> None:
    """Draw every z in proportion to the product of its state's cell and its word's."""
    weights, running = table(1, topics, np.float64), running_sums(topics)
    for group in range(groups.size[0]):
        word, state = groups.words[group], groups.states[group]
        for first in range(0, topics, WIDTH):
            weight = load(state_topics, state, first) * load(word_topics, word, first)
            store(weights, 0, first, weight)
        ends = accumulate(weights, 0, running)
        for place in range(groups.offsets[group], groups.offsets[group + 1]):
            groups.topics[place] = pick(ends, running, topics, stream)
