"""One collapsed Gibbs update of every s."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from sttm.model.hmm.arrays import longest
from sttm.model.numerics.compiling import as_int, compiled, inlined
from sttm.model.numerics.products import POWER, VALUE, multiply, share_power
from sttm.model.numerics.simd import WIDTH, load, numbered, repeated, store, table, total
from sttm.model.numerics.variates import Stream, accumulate, pick, running_sums, uniform
from sttm.model.parameters import Priors

from ..conditionals import enters_state, leaves_state, state_draws_topic
from ..counted.chain import CountedChain
from ..counted.groups import Tokens, TopicLabels, copy_topics

NONE = -1
# The limits on priors and tokens keep each term of (1) above 4e-19, so these cannot underflow.
_TERMS_AT_ONCE = 16


class StateCounts(NamedTuple):
    """NSS and NSZ, with the states along a padded last axis."""

    num_states: int
    outgoing: NDArray[np.float64]  # [context * (S + 1) + previous, state]
    incoming: NDArray[np.float64]  # [context * S + next, state or the start]
    departures: NDArray[np.float64]  # [context, state or the start]
    topic_states: NDArray[np.float64]  # [topic, state]
    state_totals: NDArray[np.float64]  # [0, state]
    # [topic], its count in the document plus the document's offset, so that it needs no clearing
    topic_seen: NDArray[np.int64]
    earlier: NDArray[np.float64]  # [token of the document], how many before it share its topic


class Place(NamedTuple):
    """A document's tokens, state and neighbours. The last of a sequence has NONE as next."""

    start: int
    stop: int
    state: int
    context: int
    previous: int
    next_context: int
    next: int


def update_states(chain: CountedChain) -> None:
    """Draw each s given all else. Tokens keep their topics, and follow their documents."""
    (_, z, priors), tokens = chain.configuration(), chain.tokens
    (text,) = chain.channels
    tables = chain.transitions, text.counts.state_topics
    _pass_over_states(tokens, chain.s, z, *tables, chain.model.num_topics, priors, chain.stream)
    chain.follow_states()
    copy_topics(text.bag, chain.s, text.groups, z, True)


@compiled
def _pass_over_states(
    tokens: Tokens,
    s: NDArray[np.int32],
    z: TopicLabels,
    transitions: NDArray[np.int32],
    state_topics: NDArray[np.int32],
    num_topics: int,
    priors: Priors,
    stream: Stream,
) -> None:
    """Draw each s from its conditional, in order, and bring both count tables up to date."""
    tables = arrange(tokens, transitions, state_topics, num_topics)
    states = tables.num_states
    products, running = table(2, states, np.float64), running_sums(states)
    offsets = tokens.sequence_offsets
    for sequence in range(len(offsets) - 1):
        for document in range(offsets[sequence], offsets[sequence + 1]):
            place = locate(tokens, s, sequence, document, states)
            link(tables, place, place.state, -1)
            weigh_topics_drawn(tables, z, place, priors.alpha, products)
            mass = repeated(0.0)
            for first in range(0, products.shape[1], WIDTH):
                weight = load(products, VALUE, first)
                weight *= weigh_transitions(tables, place, priors.gamma, first)
                store(products, VALUE, first, weight)
                mass += weight
            # Most documents stay, and finding that out first is quicker than a full draw.
            if uniform(stream) * total(mass) > products[VALUE, np.uint64(place.state)]:
                products[VALUE, place.state] = 0.0
                s[document] = pick(accumulate(products, VALUE, running), running, states, stream)
                _move_tokens(tables, z, place, s[document])
            link(tables, place, s[document], 1)

    for state in range(states):
        for topic in range(num_topics):
            state_topics[state, topic] = tables.topic_states[topic, state]
        for row in range(len(tables.outgoing)):
            transitions[row // (states + 1), row % (states + 1), state] = tables.outgoing[
                row, state
            ]


@register_jitable
def arrange(
    tokens: Tokens, transitions: NDArray[np.int32], state_topics: NDArray[np.int32], num_topics: int
) -> StateCounts:
    """Lay the counts out for a pass over s."""
    contexts, _, states = transitions.shape
    tables = StateCounts(
        states,
        table(contexts * (states + 1), states, np.float64),
        table(contexts * states, states + 1, np.float64),
        table(contexts, states + 1, np.float64),
        table(num_topics, states, np.float64),
        table(1, states, np.float64),
        np.zeros(num_topics, np.int64),
        np.zeros(longest(tokens.document_offsets)),
    )
    tables.state_totals[0, states:] = np.inf  # This gives the padding no weight.
    for state in range(states):
        for topic in range(num_topics):
            tables.topic_states[topic, state] = state_topics[state, topic]
            tables.state_totals[0, state] += state_topics[state, topic]
        for context in range(contexts):
            for previous in range(states + 1):
                _count_transition(
                    tables, context, previous, state, transitions[context, previous, state]
                )
    return tables


@inlined
def locate(
    tokens: Tokens, s: NDArray[np.int32], sequence: int, document: int, states: int
) -> Place:
    is_first = document == tokens.sequence_offsets[sequence]
    is_last = document + 1 == tokens.sequence_offsets[sequence + 1]
    return Place(
        tokens.document_offsets[document],
        tokens.document_offsets[document + 1],
        as_int(s[document]),
        as_int(tokens.contexts[document]),
        states if is_first else as_int(s[document - 1]),
        NONE if is_last else as_int(tokens.contexts[document + 1]),
        NONE if is_last else as_int(s[document + 1]),
    )


@inlined
def weigh_topics_drawn(
    tables: StateCounts, z: TopicLabels, place: Place, alpha: float, products: NDArray[np.float64]
) -> None:
    """Put factor (1) for every state, over a shared power of two, in products[VALUE].

    Most documents keep their state, so their tokens stay in the tables and are subtracted here.
    """
    length = place.stop - place.start
    for position in range(length):
        topic = z[np.uint64(place.start + position)]
        seen = max(tables.topic_seen[topic], place.start)
        tables.earlier[position], tables.topic_seen[topic] = seen - place.start, seen + 1
    for first in range(0, products.shape[1], WIDTH):
        value, power = repeated(1.0), repeated(0.0)
        is_own = numbered(first) == place.state
        state_total = load(tables.state_totals, 0, first) - is_own * length
        for position in range(length):
            topic = z[np.uint64(place.start + position)]
            in_document = tables.topic_seen[topic] - place.start
            state_topic = load(tables.topic_states, topic, first) - is_own * in_document
            value *= state_draws_topic(
                state_topic,
                state_total,
                tables.earlier[position],
                position,
                alpha,
                len(tables.topic_states),
            )
            if (position + 1) % _TERMS_AT_ONCE == 0:
                value, power = multiply(value, power, 1.0)
        value, power = multiply(value, power, 1.0)
        store(products, VALUE, first, value)
        store(products, POWER, first, power)
    share_power(products)


@inlined
def weigh_transitions(tables: StateCounts, place: Place, gamma: float, first: int) -> Any:
    """Factors (2) and (3) for the states from `first` on."""
    states, candidates = tables.num_states, numbered(first)
    weight = (candidates < states) * enters_state(
        load(tables.outgoing, place.context * (states + 1) + place.previous, first),
        tables.departures[place.context, place.previous],
        gamma,
        states,
    )
    if place.next == NONE:
        return weight
    return weight * leaves_state(
        load(tables.incoming, place.next_context * states + place.next, first),
        load(tables.departures, place.next_context, first),
        (candidates == place.previous) * (place.context == place.next_context),
        candidates == place.next,
        gamma,
        states,
    )


@inlined
def _move_tokens(tables: StateCounts, z: TopicLabels, place: Place, state: Any) -> None:
    tables.state_totals[0, place.state] -= place.stop - place.start
    tables.state_totals[0, state] += place.stop - place.start
    for token in range(place.start, place.stop):
        tables.topic_states[z[token], place.state] -= 1
        tables.topic_states[z[token], state] += 1


@inlined
def link(tables: StateCounts, place: Place, state: Any, change: int) -> None:
    """Add or remove both transitions of a document in `state`."""
    _count_transition(tables, place.context, place.previous, as_int(state), change)
    if place.next != NONE:
        _count_transition(tables, place.next_context, as_int(state), place.next, change)


@inlined
def _count_transition(
    tables: StateCounts, context: int, source: int, target: int, change: int
) -> None:
    states = tables.num_states
    tables.outgoing[np.uint64(context * (states + 1) + source), np.uint64(target)] += change
    tables.incoming[np.uint64(context * states + target), np.uint64(source)] += change
    tables.departures[np.uint64(context), np.uint64(source)] += change
