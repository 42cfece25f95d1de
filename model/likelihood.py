"""The likelihood and the states of any corpus under one set of parameters.

`pi` is (C, S + 1, S), or (S + 1, S) without contexts. `emissions` is (S, V): theta @ phi.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .corpus import Corpus
from .errors import InputError
from .hmm import backward, forward
from .hmm.arrays import Floats, HiddenMarkovModel
from .numerics.products import SMALLEST_PROBABILITY
from .numerics.simd import table
from .parts.part import AddedPart, Arrays

if TYPE_CHECKING:
    from .declaration import STTM


def sequence_log_likelihoods(corpus: Corpus, pi: Floats, emissions: Floats) -> Floats:
    """(M,) log p(words of each sequence), with s and z summed out."""
    return forward.log_likelihoods(hidden_markov_model(corpus, pi, emissions))


def state_probabilities(
    corpus: Corpus, pi: Floats, emissions: Floats, filtered: bool = False
) -> Floats:
    """(D, S) p(state | its whole sequence) or, if `filtered`, given no later document."""
    return backward.probabilities(hidden_markov_model(corpus, pi, emissions), filtered)


def hidden_markov_model(corpus: Corpus, pi: Floats, emissions: Floats) -> HiddenMarkovModel:
    """The model with z summed out, as the routines of `hmm` take it."""
    pi, emissions = np.array(pi, np.float64, ndmin=3), np.asarray(emissions)
    states = len(emissions)
    needed = (corpus.num_contexts, states + 1, states), (states, corpus.num_words)
    if (pi.shape, emissions.shape) != needed:
        raise InputError(
            f"This corpus needs pi of shape {needed[0]} and emissions of shape {needed[1]}, "
            f"not {pi.shape} and {emissions.shape}."
        )
    by_word = table(corpus.num_words, states, np.float64)
    np.maximum(emissions.T, SMALLEST_PROBABILITY**2, out=by_word[:, :states], dtype=np.float64)
    return on_corpus(corpus, pi, by_word)


def on_corpus(corpus: Corpus, pi: Floats, by_word: Floats) -> HiddenMarkovModel:
    """The same, for a caller whose emissions are already a padded (V, S) table."""
    hmm = HiddenMarkovModel.of(pi, corpus.sequence_offsets, corpus.contexts)
    return hmm.with_symbols(corpus.words, corpus.document_offsets, by_word)


def with_parts(
    hmm: HiddenMarkovModel, parts: Sequence[AddedPart], corpus: Corpus, parameters: Arrays
) -> HiddenMarkovModel:
    """Let each added part add its own log likelihoods."""
    if not parts:
        return hmm
    floored = {name: np.maximum(x, SMALLEST_PROBABILITY) for name, x in parameters.items()}
    return hmm.with_log_likelihoods(np.sum([p.log_likelihoods(corpus, floored) for p in parts], 0))


def under_parameters(model: "STTM", corpus: Corpus, parameters: Arrays) -> HiddenMarkovModel:
    """Any model, given its parameters by name. `emissions` may stand in for theta and phi."""
    emissions = parameters.get("emissions")
    if emissions is None:
        emissions = parameters["theta"] @ parameters["phi"]
    hmm = hidden_markov_model(corpus, parameters["pi"], emissions)
    return with_parts(hmm, model.added_parts, corpus, parameters)
