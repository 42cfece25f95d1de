"""The blocked move: draw the parameters, then whole paths with z summed out, then z afresh.

Each step is an exact conditional draw in the uncollapsed model. Dropping the parameters afterwards
leaves a draw from the collapsed posterior. With subjects, paths are drawn with each token's source
and subject summed out too, and those are drawn between the paths and z.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.counts import draw_parameters
from sttm.model.hmm.arrays import Floats, HiddenMarkovModel
from sttm.model.hmm.backward import draw_paths
from sttm.model.likelihood import fill_backgrounds, on_corpus, with_parts
from sttm.model.numerics.compiling import compiled
from sttm.model.numerics.gammas import column_normalisers, draw_gammas, normalise_rows
from sttm.model.numerics.simd import WIDTH, load, repeated, store, table
from sttm.model.numerics.variates import Stream, accumulate, pick, running_sums, spawn_generator
from sttm.model.parameters import Priors
from sttm.model.parts.subjects import FROM_STATE, FROM_SUBJECT

from ..counted.chain import CountedChain
from ..counted.groups import Groups, recount
from ..counted.subjects import recount_subjects
from .subject_draw import draw_subjects, pass_over_subjects

# Draws of omega for sequences that the source of the parameters does not have.
_FOLDING_DRAWS = 6
# What a cell of phi and a sweep itself weigh against a token, in the wait between two blocks.
_CELL_COST, _SWEEP_COST = 1.5, 5_000
_LONGEST_WAIT = 4


class Drawn(NamedTuple):
    """Room for one draw of the parameters. theta[c, j] * phi[j, w] is the product of two cells."""

    hmm: HiddenMarkovModel
    state_topics: list[Floats]  # [channel][state, topic]: theta, over the sum of the topic's words
    word_topics: Floats  # [word, topic]: phi, not normalised
    mixtures: Floats  # [sequence, subject]: omega
    word_subjects: Floats  # [word, subject]: chi

    @classmethod
    def empty(cls, chain: CountedChain) -> Drawn:
        model, corpus, levels = chain.model, chain.corpus, chain.levels
        states, topics, subjects = model.num_states, model.num_topics, model.num_subjects
        emissions = table(corpus.num_words, states, np.float64)
        hmm = on_corpus(corpus, np.zeros(chain.transitions.shape), emissions)
        hmm = hmm.with_levels(levels.values, levels.offsets, table(levels.size, states, np.float64))
        if subjects:
            shares = table(1, states, np.float64)
            hmm = hmm._replace(backgrounds=np.empty(corpus.num_tokens), shares=shares)
        return cls(
            hmm,
            [table(states, topics, np.float64) for _ in chain.channels],
            table(corpus.num_words, topics, np.float64),
            table(corpus.num_sequences, subjects, np.float64),
            table(corpus.num_words, subjects, np.float64),
        )


def draw_block_when_due(chain: CountedChain) -> None:
    """Draw the block at every sweep, unless phi has far more cells than there are tokens."""
    if chain.iteration % sweeps_between_blocks(chain) == 0:
        draw_block(chain)


def sweeps_between_blocks(chain: CountedChain) -> int:
    """As phi's cells come to cost more than the tokens, passes over z mix more for their time.

    It depends on sizes alone. Subjects move only in the block, so it never waits for them.
    """
    cells = chain.corpus.num_words * chain.model.num_topics
    wait = round(math.sqrt(_CELL_COST * cells / (chain.corpus.num_tokens + _SWEEP_COST)))
    return 1 if chain.subjects else min(max(wait, 1), _LONGEST_WAIT)


def draw_block(chain: CountedChain, source: CountedChain | None = None) -> float:
    """Draw s and z given parameters drawn from the counts of `source`, by default this chain.

    Returns the log likelihood of the corpus under those parameters.
    """
    source, stream = source or chain, chain.stream
    drawn = chain.scratch = chain.scratch or Drawn.empty(chain)
    chain.concentrations |= source.concentrations
    hmm = _draw_parameters(chain, source, drawn)
    if chain.subjects:
        _draw_mixtures(chain, source, drawn, hmm)
    log_likelihood = draw_paths(hmm, chain.s, chain.transitions, stream)
    if subjects := chain.subjects:
        _draw_subjects(chain, drawn)
        given = chain.tokens, chain.s, hmm.emissions, hmm.shares
        pass_over_subjects(*given, subjects, *chain.subject_priors(), stream)
    chain.follow_states()
    for channel, state_topics in zip(chain.channels, drawn.state_topics, strict=True):
        word_topics = drawn.word_topics[channel.words]
        draw_topics(channel.groups, state_topics, word_topics, chain.model.num_topics, stream)
        recount(channel.groups, channel.counts)
    return log_likelihood


def _draw_parameters(chain: CountedChain, source: CountedChain, drawn: Drawn) -> HiddenMarkovModel:
    """Draw all but omega, and sum z out into the emissions."""
    model, priors, stream, hmm = chain.model, chain.concentrations, chain.stream, drawn.hmm
    states = model.num_states
    counts, topics = source.transitions.reshape(-1, states), model.num_topics
    draw_gammas(counts, states, priors["gamma"], hmm.outgoing, stream)
    texts = [
        (channel, channel.priors(priors), theta, drawn.word_topics[channel.words])
        for channel, theta in zip(source.channels, drawn.state_topics, strict=True)
    ]
    for channel, (alpha, beta, _), theta, phi in texts:
        draw_gammas(channel.counts.state_topics, topics, alpha, theta, stream)
        draw_gammas(channel.counts.word_topics, topics, beta, phi, stream)
    _normalise_transitions(hmm, priors["gamma"], stream)
    for channel, own, theta, phi in texts:
        _sum_out_topics(theta, phi, topics, own, hmm.emissions[channel.words], stream)
    for part, levels in zip(model.observations, chain.levels.ranges, strict=True):
        counts, psi = source.level_states[levels], hmm.level_emissions[levels]
        _draw_columns(counts, states, priors[part.table.prior], psi, stream)
    if subjects := source.subjects:
        for channel, delta in zip(chain.channels, chain.subject_priors()[1], strict=True):
            counts, chi = subjects.word_subjects[channel.words], drawn.word_subjects[channel.words]
            _draw_columns(counts, model.num_subjects, delta, chi, stream)
        rho = table(2, states, np.float64)
        _draw_columns(subjects.state_sources.T.copy(), states, priors["mu"], rho, stream)
        hmm.emissions[:] *= rho[FROM_STATE]
        hmm.shares[0] = rho[FROM_SUBJECT]
    if parts := model.added_parts:
        tables = [table for part in parts for table in part.tables]
        parameters = draw_parameters(tables, source.added_counts, priors, spawn_generator(stream))
        return with_parts(hmm, parts, chain.corpus, parameters)
    return hmm


def _draw_mixtures(
    chain: CountedChain, source: CountedChain, drawn: Drawn, hmm: HiddenMarkovModel
) -> None:
    """Draw omega, and from it each token's background."""
    assert chain.subjects and source.subjects
    size, kappa, stream = chain.model.num_subjects, chain.concentrations["kappa"], chain.stream

    def draw(counts: NDArray[np.int32]) -> None:
        draw_gammas(counts, size, kappa, drawn.mixtures, stream)
        normalise_rows(drawn.mixtures, size, kappa, stream)
        fill_backgrounds(hmm, drawn.mixtures, drawn.word_subjects)

    if source.corpus.num_sequences == chain.corpus.num_sequences:
        draw(source.subjects.sequence_subjects)
        return
    # Only warm-up takes its parameters from a sample. The mixtures then start even.
    drawn.mixtures[:, :size] = 1 / size
    fill_backgrounds(hmm, drawn.mixtures, drawn.word_subjects)
    draw_paths(hmm, chain.s, chain.transitions, stream)
    for _ in range(_FOLDING_DRAWS):
        _draw_subjects(chain, drawn)
        draw(chain.subjects.sequence_subjects)


def _draw_subjects(chain: CountedChain, drawn: Drawn) -> None:
    assert chain.subjects
    given = chain.tokens, chain.s, drawn.hmm, drawn.mixtures, drawn.word_subjects
    draw_subjects(*given, chain.subjects, chain.stream)
    recount_subjects(chain.tokens, chain.s, chain.subjects)


def _draw_columns(
    counts: NDArray[np.int32], columns: int, prior: float, out: Floats, stream: Stream
) -> None:
    """A Dirichlet draw down each column."""
    draw_gammas(counts, columns, prior, out, stream)
    out *= 1 / column_normalisers(out, columns, prior, stream)


def _normalise_transitions(hmm: HiddenMarkovModel, gamma: float, stream: Stream) -> None:
    states = hmm.num_states
    normalise_rows(hmm.outgoing, states, gamma, stream)
    moves = hmm.outgoing[:, :states].reshape(-1, states + 1, states)[:, :states]
    hmm.incoming[:, :states] = moves.transpose(0, 2, 1).reshape(-1, states)


def _sum_out_topics(
    state_topics: Floats,
    word_topics: Floats,
    topics: int,
    priors: Priors,
    emissions: Floats,
    stream: Stream,
) -> None:
    """Turn one channel's Gamma draws into those that `Drawn` describes, and fill in theta @ phi."""
    normalise_rows(state_topics, topics, priors.alpha, stream)
    state_topics /= column_normalisers(word_topics, topics, priors.beta, stream)
    topic_states = table(topics, len(state_topics), np.float64)
    topic_states[:, : len(state_topics)] = state_topics[:, :topics].T
    _multiply(word_topics, topic_states, emissions)


@compiled
def _multiply(word_topics: Floats, topic_states: Floats, emissions: Floats) -> None:
    """A matrix product. BLAS would start threads among the chains' own."""
    topics, states = topic_states.shape
    # Four words share each load, and no addition waits for the last.
    last = len(word_topics) - 1
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for first in range(0, states, WIDTH):
            of_a = of_b = of_c = of_d = repeated(0.0)
            for topic in range(topics):
                weights = load(topic_states, topic, first)
                of_a += weights * word_topics[a, topic]
                of_b += weights * word_topics[np.uint64(b), topic]
                of_c += weights * word_topics[np.uint64(c), topic]
                of_d += weights * word_topics[np.uint64(d), topic]
            store(emissions, a, first, of_a)
            store(emissions, b, first, of_b)
            store(emissions, c, first, of_c)
            store(emissions, d, first, of_d)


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
