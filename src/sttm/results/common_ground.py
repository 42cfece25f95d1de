"""Documents to which each of two fits gives a state."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.errors import InputError, plural

from ..reading.form import as_written
from .fit import Fit

Indices = NDArray[np.int64]

_MOSTLY = 0.5  # The share of its tokens that a fit must know, to read a corpus.


class Ground(NamedTuple):
    """`states` is (2, documents), with a row for each fit. `how` says which documents they are."""

    method: str
    how: str
    states: NDArray[np.int64]


def common_ground(fit: Fit, other: Fit) -> Ground | None:
    """The documents that both were fitted to or, if those are few, any that both can read."""
    corpora = as_written(fit.corpus), as_written(other.corpus)
    for wordings in _wordings(*corpora):
        ours, theirs = _same_documents(*map(_keys, corpora, wordings))
        if 2 * len(ours) >= min(len(corpus.source_rows.documents) for corpus in corpora):
            states = np.array([fit.modal_states()[ours], other.modal_states()[theirs]])
            how = f"the {plural(len(ours), 'document')} that both fits hold"
            return Ground("documents", how, states)

    blocks = {}
    if (predicted := _predicted(other, fit.corpus)) is not None:
        blocks["first"] = np.array([fit.modal_states(), predicted])
    if (predicted := _predicted(fit, other.corpus)) is not None:
        blocks["other"] = np.array([predicted, other.modal_states()])
    if not blocks:
        return None
    states = np.hstack(list(blocks.values()))
    whose = "both corpora" if len(blocks) == 2 else f"the {next(iter(blocks))} fit's corpus alone"
    how = (
        f"the {plural(states.shape[1], 'document')} of {whose}, with predicted states where a fit "
        "had not seen them"
    )
    return Ground("predictions", how, states)


def known_share(corpus: Corpus, fitted: Corpus) -> float:
    """The share of a corpus's tokens that occur in another."""
    corpus, fitted = as_written(corpus), as_written(fitted)
    seen = pd.Index(fitted.vocabulary)[fitted.word_counts > 0]
    known = corpus.word_counts[pd.Index(corpus.vocabulary).isin(seen)].sum()
    return known / max(corpus.num_tokens, 1)


def _predicted(fit: Fit, corpus: Corpus) -> NDArray[np.int64] | None:
    if known_share(corpus, fit.corpus) >= _MOSTLY:
        with suppress(InputError):  # The fit has other contexts, or read its own corpus otherwise.
            return fit.predict(corpus)["state"].to_numpy()
    return None


def _wordings(corpus: Corpus, other: Corpus) -> Iterator[tuple[Any, Any]]:
    """Ways to spell each corpus's documents, in which reading rules make no difference."""
    texts = corpus.source_rows.texts, other.source_rows.texts
    if texts[0] is not None and texts[1] is not None:
        yield texts
    if corpus.has_steps or other.has_steps:  # A step does not keep its rows' words apart.
        return
    # With few words in common, any two documents would be spelt alike.
    if max(known_share(corpus, other), known_share(other, corpus)) >= _MOSTLY:
        yield _shared_words(corpus, other), _shared_words(other, corpus)


def _same_documents(ours: pd.DataFrame, theirs: pd.DataFrame) -> tuple[Indices, Indices]:
    """The places in each corpus of the documents with the same sequence id and wording.

    Two months' files may well use the same ids, and two readings of one file other times.
    """
    pairs = ours.merge(theirs, on=["sequence", "wording", "repeat"])
    # Unrelated sequences have a "thanks" in common, or a document with no shared word.
    sequences = pairs.assign(telling=pairs["wording"] != "").groupby("sequence")["telling"]
    shorter = np.minimum(pairs["length_x"], pairs["length_y"])
    pairs = pairs[(2 * sequences.transform("size") > shorter) & sequences.transform("any")]
    return pairs["place_x"].to_numpy(), pairs["place_y"].to_numpy()


def _keys(corpus: Corpus, wordings: Any) -> pd.DataFrame:
    sequences = corpus.document_sequences[corpus.source_rows.documents]
    names = np.array(list(map(str, corpus.sequence_ids)), object)
    keys = pd.DataFrame({"sequence": names[sequences], "wording": wordings}, dtype=object)
    return keys.assign(
        repeat=keys.groupby(["sequence", "wording"], sort=False).cumcount(),
        length=np.bincount(sequences)[sequences],
        place=np.arange(len(sequences)),
    )


def _shared_words(corpus: Corpus, other: Corpus) -> list[str]:
    """Each document, in lower case and in the words that occur in both corpora."""
    seen = {other.vocabulary[word].lower() for word in np.flatnonzero(other.word_counts)}
    words = [f"{word} " * (word in seen) for word in map(str.lower, corpus.vocabulary)]
    tokens = np.array(words, object)[corpus.words]
    return list(map("".join, np.split(tokens, corpus.document_offsets[1:-1])))
