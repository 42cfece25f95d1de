"""Observations that are taken from a document itself, as it was written."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.errors import plural
from sttm.model.members import Observation, places

# Saved fits match new data to their levels by name, so other bins need other names.
POSITION_BINS = 10


def with_form(corpus: Corpus, form: Collection[str], kept: NDArray[np.bool_]) -> Corpus:
    """Observe `first`, `last` and `length`. A token that is observed leaves the bag of words.

    `kept` is the (V,) words that the cuts leave. Any other is dropped here too.
    """
    offsets, lengths = corpus.document_offsets, corpus.document_lengths
    # The only token of a document is its first, and is its last only if the first is not asked for.
    edges = {
        "first": offsets[:-1][lengths > 0],
        "last": offsets[1:][lengths > ("first" in form)] - 1,
    }
    in_bag, found = np.ones(corpus.num_tokens, bool), list(corpus.observations)
    for name in filter(form.__contains__, edges):
        in_bag[edges[name]] = False
        tokens = edges[name][kept[corpus.words[edges[name]]]]
        documents, words = corpus.token_documents[tokens], corpus.words[tokens]
        found += _by_channel(corpus, name, documents, words, corpus.vocabulary)
    if "length" in form:
        found += _by_channel(corpus, "length", np.arange(len(lengths)), *_length_bins(lengths))
    taken = int(kept[corpus.words[~in_bag]].sum())
    note = f"Observed as first or last, and so not counted again: {plural(taken, 'token')}."
    notes = (*corpus.notes, note) if taken else corpus.notes
    return replace(corpus.keep_tokens(in_bag), observations=tuple(found), notes=notes)


def with_position(corpus: Corpus) -> Corpus:
    """Observe how far through its sequence each document, or each step, is."""
    sequences, before = corpus.document_sequences, corpus.document_places
    bins = POSITION_BINS * before // np.maximum(corpus.sequence_lengths[sequences] - 1, 1)
    width = 100 // POSITION_BINS
    levels = [f"{start}-{start + width}%" for start in range(0, 100, width)]
    values = np.minimum(bins, POSITION_BINS - 1)
    return corpus.with_observation("position", np.arange(len(before)), values, levels)


def observed_words(corpus: Corpus) -> dict[int, NDArray[np.int32]]:
    """For each observation of first or last tokens, by its place, the word of each level or -1."""
    titles = {
        _title(name, channel): "" if channel is None else f"{channel}: "
        for name in {"first", "last"}.intersection(corpus.settings.get("form", ()))
        for channel in corpus.channel_names or [None]
    }
    return {
        number: places(tuple(titles[name] + level for level in levels), corpus.word_keys)
        for number, (name, levels, *_) in enumerate(corpus.observations)
        if name in titles
    }


def as_written(corpus: Corpus) -> Corpus:
    """The corpus with its first and last tokens back in their bags."""
    pieces = [(corpus.token_documents, corpus.words)]
    for number, words in observed_words(corpus).items():
        name, _, documents, values = corpus.observations[number]
        piece = documents[words[values] >= 0], words[values][words[values] >= 0]
        pieces.insert(0 if name.startswith("first") else len(pieces), piece)
    if len(pieces) == 1:
        return corpus
    documents, words = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(documents, kind="stable")
    offsets = np.searchsorted(documents[order], np.arange(corpus.num_documents + 1))
    return replace(corpus, words=words[order], document_offsets=offsets, observations=())


def observed_position(corpus: Corpus) -> set[int]:
    """The place of `position` among the observations, if it is there."""
    names = {"position"}.intersection(corpus.settings.get("form", ()))
    return {number for number, x in enumerate(corpus.observations) if x.name in names}


def without_observations(corpus: Corpus, numbers: Collection[int]) -> Corpus:
    """The corpus as if all values of these observations were missing."""
    kept = (x.emptied() if n in numbers else x for n, x in enumerate(corpus.observations))
    return replace(corpus, observations=tuple(kept)) if numbers else corpus


def _title(name: str, channel: str | None) -> str:
    return name if channel is None else f"{name} ({channel})"


def _length_bins(lengths: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
    """0, 1, 2, 3-4, 5-8 and so on."""
    tops = [0, *(2**power for power in range(32))]
    names = [f"{top // 2 + 1}-{top}" if top > 2 else str(top) for top in tops]
    return np.searchsorted(tops, lengths), names


def _by_channel(
    corpus: Corpus, name: str, documents: NDArray[Any], values: NDArray[Any], levels: Iterable[str]
) -> Iterator[Observation]:
    """Each channel has its own variable. A shared one would make states of the kinds of text."""
    channels, spelt = corpus.source_rows.channels, np.array(levels, object)
    for number, channel in enumerate(corpus.channel_names or [None]):
        chosen = slice(None) if channels is None else channels[documents] == number
        seen, codes = np.unique(values[chosen], return_inverse=True)
        if len(seen):
            yield Observation(
                _title(name, channel), tuple(spelt[seen]), documents[chosen], codes.astype(np.int32)
            )
