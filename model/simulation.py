"""Corpora drawn from the model, with the truth behind them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .corpus import Corpus, numbered_words
from .counts import Counts
from .errors import InputError, require_count
from .parameters import HYPERPRIOR_LOCATION, HYPERPRIOR_SCALE, Parameters, Priors

if TYPE_CHECKING:
    from .declaration import STTM

Seed = int | np.random.Generator


class Simulation(NamedTuple):
    """A simulated corpus, and the values that generated it."""

    corpus: Corpus
    s: NDArray[np.int32]
    z: NDArray[np.int32]
    parameters: Parameters
    priors: Priors


def simulate(
    model: "STTM",
    *,
    num_words: int,
    num_sequences: int,
    sequence_length: ArrayLike,
    document_length: ArrayLike,
    seed: Seed = 0,
) -> Simulation:
    """Draw parameters from the prior, and a corpus from them.

    `sequence_length` is one number or one for each sequence; `document_length` is one number or
    one for each document.
    """
    num_sequences = require_count("num_sequences", num_sequences)
    sequence_lengths = _lengths("sequence", sequence_length, num_sequences, least=1)
    document_lengths = _lengths("document", document_length, int(sequence_lengths.sum()), least=0)
    layout = Corpus.from_arrays(
        np.zeros(document_lengths.sum(), np.int32),
        np.concatenate([[0], np.cumsum(document_lengths)]),
        np.concatenate([[0], np.cumsum(sequence_lengths)]),
        numbered_words(num_words),
    )
    return simulate_like(model, layout, seed)


def simulate_like(model: "STTM", layout: Corpus, seed: Seed = 0) -> Simulation:
    """Draw from the prior a corpus with the lengths, contexts and vocabulary of `layout`."""
    model.require_plain("Simulation")
    generator = _generator(seed)
    priors = Priors(
        *(
            getattr(model, name) or generator.lognormal(HYPERPRIOR_LOCATION, HYPERPRIOR_SCALE)
            for name in Priors._fields
        )
    )
    sizes = model.sizes(layout)
    no_data = Counts(*(np.zeros(table.shape(sizes), np.int32) for table in model.tables))
    parameters = Parameters(*map(np.exp, no_data.draw_log_parameters(priors, generator)))
    return Simulation(*generate(parameters, layout, generator), parameters, priors)


def generate(
    parameters: Parameters, layout: Corpus, seed: Seed = 0
) -> tuple[Corpus, NDArray[np.int32], NDArray[np.int32]]:
    """Draw the words, s and z of a corpus shaped like `layout`, given the parameters."""
    generator = _generator(seed)
    s = _draw_paths(parameters.pi, layout, generator)
    z = draw_from_rows(parameters.theta, s[layout.token_documents], generator)
    return replace(layout, words=draw_from_rows(parameters.phi, z, generator), texts=None), s, z


def draw_from_rows(
    table: NDArray[np.float64], rows: NDArray[Any], generator: np.random.Generator
) -> NDArray[np.int32]:
    """One draw from `table[row]` for each of `rows`."""
    draws = np.empty(len(rows), np.int32)
    for row in np.unique(rows):
        chosen = rows == row
        draws[chosen] = generator.choice(table.shape[1], size=chosen.sum(), p=table[row])
    return draws


def _generator(seed: Seed) -> np.random.Generator:
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng(require_count("seed", seed, 0))


def _lengths(item: str, given: ArrayLike, size: int, least: int) -> NDArray[np.int64]:
    lengths = np.asarray(given)
    if lengths.shape not in ((), (1,), (size,)):
        raise InputError(
            f"{item}_length must be one number, or one for each of the {size:,} {item}s. "
            f"It has the shape {lengths.shape}."
        )
    if lengths.dtype.kind not in "iu" or lengths.min() < least:
        raise InputError(f"{item}_length takes integers of at least {least}, not {given!r:.60}.")
    return np.broadcast_to(lengths.astype(np.int64), size)


def _draw_paths(
    pi: NDArray[np.float64], layout: Corpus, generator: np.random.Generator
) -> NDArray[np.int32]:
    """Step all sequences together, dropping each one as it ends."""
    thresholds = np.cumsum(pi, axis=-1)[..., :-1]
    s = np.empty(layout.num_documents, np.int32)
    documents, stops = layout.sequence_offsets[:-1], layout.sequence_offsets[1:]
    previous = np.full(len(documents), pi.shape[-1])
    while len(documents):
        uniforms = generator.random((len(documents), 1))
        s[documents] = (thresholds[layout.contexts[documents], previous] <= uniforms).sum(axis=1)
        continuing = documents + 1 < stops
        previous, stops = s[documents[continuing]], stops[continuing]
        documents = documents[continuing] + 1
    return s
