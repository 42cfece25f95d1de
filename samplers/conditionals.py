"""The two collapsed conditionals, factor by factor. Every collapsed update runs these lines.

Counts leave out the variable being drawn: for s, both of its transitions and all of its tokens.
NSS counts transitions, NSZ topics by state and NZW words by topic; a dot sums over an index.

The functions are plain arithmetic. The kernels pass eight states or topics at a time, and Python
can pass arrays or fractions.
"""

from typing import Any

from sttm.model.numerics.compiling import inlined

Number = Any


# p(z = j | ...) ∝ state_picks_topic · topic_picks_word


@inlined
def state_picks_topic(state_topic: Number, alpha: Number) -> Number:
    """NSZ[s, j] + alpha. Its denominator is the same for every j."""
    return state_topic + alpha


@inlined
def topic_picks_word(topic_word: Number, topic_total: Number, beta: Number, words: int) -> Number:
    """(NZW[j, w] + beta) / (NZW[j, ·] + V beta)."""
    return (topic_word + beta) / (topic_total + words * beta)


# p(s = c | ...) ∝ (Π over tokens of state_draws_topic) · enters_state · leaves_state,
# where a is the previous state (or the start) and b is the next.


@inlined
def state_draws_topic(
    state_topic: Number,
    state_total: Number,
    earlier_with_topic: int,
    earlier: int,
    alpha: Number,
    topics: int,
) -> Number:
    """One token's term of (1): the document's earlier tokens count as already drawn.

    Over a document with n_j tokens of topic j, the terms multiply to rising factorials:
    Π_j (NSZ[c, j] + alpha)^(n_j) / (NSZ[c, ·] + K alpha)^(n).
    """
    return (state_topic + (earlier_with_topic + alpha)) / (state_total + (earlier + topics * alpha))


@inlined
def enters_state(a_to_c: Number, from_a: Number, gamma: Number, states: int) -> Number:
    """(2): (NSS[a, c] + gamma) / (NSS[a, ·] + S gamma)."""
    return (a_to_c + gamma) / (from_a + states * gamma)


@inlined
def leaves_state(
    c_to_b: Number, from_c: Number, a_is_c: Number, c_is_b: Number, gamma: Number, states: int
) -> Number:
    """(3): (NSS[c, b] + 1(a = c = b) + gamma) / (NSS[c, ·] + 1(a = c) + S gamma).

    The indicators count the transition a -> c of (2), which is already drawn. With contexts,
    `a_is_c` also needs both transitions to use one table. A sequence's last document has no (3).
    """
    return (c_to_b + a_is_c * c_is_b + gamma) / (from_c + a_is_c + states * gamma)
