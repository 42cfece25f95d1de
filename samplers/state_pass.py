"""One collapsed Gibbs update of every s."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from sttm.model.compiling import compiled, inlined
from sttm.model.forward import Text, longest
from sttm.model.parameters import Priors
from sttm.model.products import POWER, VALUE, multiply, share_power
from sttm.model.simd import WIDTH, load, numbered, repeated, store, table
from sttm.samplers.conditionals import enters_state, leaves_state, state_draws_topic
from sttm.samplers.groups import Topics
from sttm.samplers.variates import Stream, accumulate, pick

NONE = -1


class StateTables(NamedTuple):
    """NSS and NSZ, with the states along a padded last axis."""

    num_states: int
    outgoing: NDArray[np.float64]  # [context * (S + 1) + previous, state]
    incoming: NDArray[np.float64]  # [context * S + next, state or the start]
    departures: NDArray[np.float64]  # [context, state or the start]
    topic_states: NDArray[np.float64]  # [topic, state]
    state_totals: NDArray[np.float64]  # [0, state]
    topic_seen: NDArray[np.int32]  # [topic], scratch that is all 0 between documents
    earlier: NDArray[np.int32]  # [token of the document], how many before it share its topic


class Place(NamedTuple):
    """A document's tokens and neighbours. The last of a sequence has NONE for what comes next."""

    start: int
    stop: int
    context: int
    previous: int
    next_context: int
    next: int


@compiled
def update_states(
    text: Text,
    s: NDArray[np.int32],
    z: Topics,
    transitions: NDArray[np.int32],
    state_topics: NDArray[np.int32],
    num_topics: int,
    priors: Priors,
    stream: Stream,
) -> None:
    """Draw each s from its conditional, in order, and bring both count tables up to date."""
    tables = arrange(text, transitions, state_topics, num_topics)
    states = tables.num_states
    products, running = table(2, states, np.float64), table(1, states, np.float64)
    for sequence in range(len(text.sequence_offsets) - 1):
        for document in range(text.sequence_offsets[sequence], text.sequence_offsets[sequence + 1]):
            place = locate(text, s, sequence, document, states)
            take_out(tables, z, place, s[document])
            weigh_topics_drawn(tables, z, place, priors.alpha, products)
            for first in range(0, products.shape[1], WIDTH):
                weight = weigh_transitions(tables, place, priors.gamma, first)
                store(products, VALUE, first, load(products, VALUE, first) * weight)
            s[document] = pick(accumulate(products, VALUE, running), running, states, stream)
            _put_back(tables, z, place, s[document])

    for state in range(states):
        for topic in range(num_topics):
            state_topics[state, topic] = tables.topic_states[topic, state]
        for row in range(len(tables.outgoing)):
            transitions[row // (states + 1), row % (states + 1), state] = tables.outgoing[
                row, state
            ]


@register_jitable
def arrange(
    text: Text, transitions: NDArray[np.int32], state_topics: NDArray[np.int32], num_topics: int
) -> StateTables:
    """Lay the counts out for a pass over s."""
    contexts, _, states = transitions.shape
    tables = StateTables(
        states,
        table(contexts * (states + 1), states, np.float64),
        table(contexts * states, states + 1, np.float64),
        table(contexts, states + 1, np.float64),
        table(num_topics, states, np.float64),
        table(1, states, np.float64),
        np.zeros(num_topics, np.int32),
        np.zeros(longest(text.document_offsets), np.int32),
    )
    tables.state_totals[0, states:] = np.inf  # This gives the padding no weight.
    for state in range(states):
        for topic in range(num_topics):
            tables.topic_states[topic, state] = state_topics[state, topic]
            tables.state_totals[0, state] += state_topics[state, topic]
        for context in range(contexts):
            for previous in range(states + 1):
                _link(tables, context, previous, state, transitions[context, previous, state])
    return tables


@inlined
def locate(text: Text, s: NDArray[np.int32], sequence: int, document: int, states: int) -> Place:
    is_first = document == text.sequence_offsets[sequence]
    is_last = document + 1 == text.sequence_offsets[sequence + 1]
    return Place(
        text.document_offsets[document],
        text.document_offsets[document + 1],
        np.int64(text.contexts[document]),
        states if is_first else np.int64(s[document - 1]),
        NONE if is_last else np.int64(text.contexts[document + 1]),
        NONE if is_last else np.int64(s[document + 1]),
    )


@inlined
def take_out(tables: StateTables, z: Topics, place: Place, state: Any) -> None:
    """Remove a document's tokens and both of its transitions from the counts."""
    _count_place(tables, place, state, -1)
    for position in range(place.stop - place.start):
        topic = z[np.uint64(place.start + position)]
        tables.topic_states[topic, np.uint64(state)] -= 1
        tables.earlier[position] = tables.topic_seen[topic]
        tables.topic_seen[topic] += 1


@inlined
def _put_back(tables: StateTables, z: Topics, place: Place, state: Any) -> None:
    _count_place(tables, place, state, 1)
    for token in range(np.uint64(place.start), np.uint64(place.stop)):
        tables.topic_states[z[token], np.uint64(state)] += 1
        tables.topic_seen[z[token]] = 0


@inlined
def weigh_topics_drawn(
    tables: StateTables, z: Topics, place: Place, alpha: float, products: NDArray[np.float64]
) -> float:
    """Put factor (1) / 2^power for every state in products[VALUE], and return the power."""
    for first in range(0, products.shape[1], WIDTH):
        value, power = repeated(1.0), repeated(0.0)
        for position in range(place.stop - place.start):
            term = state_draws_topic(
                load(tables.topic_states, z[np.uint64(place.start + position)], first),
                load(tables.state_totals, 0, first),
                tables.earlier[position],
                position,
                alpha,
                len(tables.topic_states),
            )
            value, power = multiply(value, power, term)
        store(products, VALUE, first, value)
        store(products, POWER, first, power)
    return share_power(products)


@inlined
def weigh_transitions(tables: StateTables, place: Place, gamma: float, first: int) -> Any:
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
def _count_place(tables: StateTables, place: Place, state: Any, change: int) -> None:
    tables.state_totals[0, state] += change * (place.stop - place.start)
    _link(tables, place.context, place.previous, np.int64(state), change)
    if place.next != NONE:
        _link(tables, place.next_context, np.int64(state), place.next, change)


@inlined
def _link(tables: StateTables, context: int, source: int, target: int, change: int) -> None:
    states = tables.num_states
    tables.outgoing[np.uint64(context * (states + 1) + source), np.uint64(target)] += change
    tables.incoming[np.uint64(context * states + target), np.uint64(source)] += change
    tables.departures[np.uint64(context), np.uint64(source)] += change
