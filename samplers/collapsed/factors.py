"""The kernel's own compiled conditionals at one configuration, as `check_conditionals` takes them.

Bind the model first, with `functools.partial`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.counts import Counts, count
from sttm.model.declaration import STTM
from sttm.model.errors import InputError
from sttm.model.numerics.compiling import compiled
from sttm.model.numerics.products import VALUE
from sttm.model.numerics.simd import WIDTH, store, table
from sttm.model.parameters import Priors

from ..conditionals import state_picks_topic
from ..counted.groups import Tokens, TopicLabels
from ..counted.topic_counts import TopicCounts
from . import state_pass
from .topic_pass import weigh_topics

Factors = dict[str, NDArray[np.float64]]


def state_conditional(
    model: STTM, values: Mapping[str, Any], index: int, corpus: Corpus
) -> Factors:
    """Factor (1) as `theta`, and (2) and (3) as `pi`, for each state of document `index`."""
    s, z, counts, priors = _configure(model, values, corpus)
    sequence = int(corpus.document_sequences[index])
    factors = _state_factors(Tokens.of(corpus), s, z, counts, priors, sequence, int(index))
    return dict(zip(("theta", "pi"), factors[:, : model.num_states], strict=True))


def topic_conditional(
    model: STTM, values: Mapping[str, Any], index: int, corpus: Corpus
) -> Factors:
    """The state's factor as `theta`, and the word's as `phi`, for each topic of token `index`."""
    s, z, counts, priors = _configure(model, values, corpus)
    state, word, topics = s[corpus.token_documents[index]], corpus.words[index], model.num_topics
    counts.state_topics[state, z[index]] -= 1
    counts.topic_words[z[index], word] -= 1
    tables = TopicCounts.empty(model.num_states, topics, corpus.num_words)
    tables.state_topics[:, :topics] = counts.state_topics
    tables.word_topics[:, :topics] = counts.topic_words.T
    tables.topic_totals[0, :topics] = counts.topic_words.sum(axis=1)
    weights = _topic_weights(tables, priors, int(state), int(word))[0, :topics]
    # The kernel keeps only the product, so that is what gets split and tested.
    theta = state_picks_topic(counts.state_topics[state], priors.alpha)
    return {"theta": theta, "phi": weights / theta}


def _configure(
    model: STTM, values: Mapping[str, Any], corpus: Corpus
) -> tuple[NDArray[np.int32], TopicLabels, Counts, Priors]:
    model.on(corpus).require_plain("A collapsed conditional")
    if model.learned_priors:
        raise InputError(f"A conditional needs fixed priors: give {model.learned_priors[0]}.")
    s, z = np.array(values["s"], np.int32), np.array(values.get("z", ()), np.uint16)
    priors = Priors(**model.fixed_priors)
    return s, z, count(corpus, s, z, model.num_states, model.num_topics), priors


@compiled
def _state_factors(
    tokens: Tokens,
    s: NDArray[np.int32],
    z: TopicLabels,
    counts: Counts,
    priors: Priors,
    sequence: int,
    document: int,
) -> NDArray[np.float64]:
    states, topics = counts.state_topics.shape
    tables = state_pass.arrange(tokens, counts.transitions, counts.state_topics, topics)
    place = state_pass.locate(tokens, s, sequence, document, states)
    state_pass.link(tables, place, place.state, -1)
    factors = table(2, states, np.float64)
    state_pass.weigh_topics_drawn(tables, z, place, priors.alpha, factors)
    for first in range(0, factors.shape[1], WIDTH):
        weight = state_pass.weigh_transitions(tables, place, priors.gamma, first)
        store(factors, VALUE + 1, first, weight)
    return factors


@compiled
def _topic_weights(tables: TopicCounts, priors: Priors, state: int, word: int) -> NDArray[Any]:
    weights = table(1, tables.num_topics, np.float64)
    weigh_topics(tables, priors, state, word, weights)
    return weights
