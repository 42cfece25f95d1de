"""New data in a fit's own words, levels and contexts."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.errors import InputError
from sttm.model.members import Observation

from ..reading.form import observed_words
from ..reading.steps import length_of
from .tables import listed_contexts

_READ_ALIKE = "Read it with sttm.read_corpus(..., like=fit.corpus)."


def matched(corpus: Corpus, fitted: Corpus) -> Corpus:
    """Words, channels and levels that the fit has not seen go. An unseen context is refused."""
    if corpus is fitted:
        return fitted
    if not isinstance(corpus, Corpus):
        raise InputError(f"Expected a Corpus, not {type(corpus).__name__}. {_READ_ALIKE}")
    _require_same_reading(corpus, fitted)
    names, contexts = fitted.context_names, np.zeros_like(corpus.contexts)
    if names and not corpus.context_names:
        raise InputError("The fit has contexts, so the new data needs its context column too.")
    if names:
        own = pd.Index(names).get_indexer(list(corpus.context_names))
        contexts = own.astype(np.int32)[corpus.contexts]
        if len(unseen := np.flatnonzero(contexts < 0)):
            raise _unseen_context(corpus, unseen, fitted)
    return replace(corpus.matched_to(fitted), contexts=contexts, context_names=names)


def _require_same_reading(corpus: Corpus, fitted: Corpus) -> None:
    """Otherwise data would be lost in silence, or time would run at another rate."""
    for name in ("step", "form"):
        ours, theirs = (each.settings.get(name) or None for each in (fitted, corpus))
        if ours != theirs and not (
            name == "step" and ours and theirs and length_of(ours) == length_of(theirs)
        ):
            raise InputError(
                f"The fit's corpus was read with {name}={ours!r}, and the new data with "
                f"{name}={theirs!r}. {_READ_ALIKE}"
            )
    if bool(corpus.channel_names) != bool(fitted.channel_names):
        has, lacks = ("fit", "new data")[:: 1 if fitted.channel_names else -1]
        raise InputError(f"The {has} has channels, and the {lacks} has none. {_READ_ALIKE}")
    offered = {*corpus.settings.get("observed", ()), *(x.name for x in corpus.observations)}
    needed = fitted.settings.get("observed", [x.name for x in fitted.observations])
    for name in (name for name in needed if name not in offered):
        raise InputError(
            f"The fit observes {name!r}, so the new data needs a column of that name, though its "
            f"cells may be empty. {_READ_ALIKE}"
        )


def draws_by_document(known: Corpus, given: Corpus) -> list[NDArray[np.int64]]:
    """(D,) the tokens and observed values that were matched, and those that were offered."""
    return [
        sum((np.bincount(x.documents, minlength=len(tokens)) for x in observations), tokens)
        for tokens, observations in (
            (known.document_lengths, known.observations),
            (given.document_lengths, _offered(known, given)),
        )
    ]


def unknown_counts(known: Corpus, given: Corpus) -> pd.Series:
    """How often each word or level occurs that the fit has not seen, commonest first."""
    levels = {x.name: set(x.levels) for x in known.observations}
    words = zip(given.word_keys, given.word_counts, strict=True)
    counts = {word: count for word, count in words if word not in known.word_ids}
    for x in _offered(known, given):
        pairs, seen = zip(x.levels, x.level_counts, strict=True), levels.get(x.name, ())
        counts |= {f"{x.name} = {level}": count for level, count in pairs if level not in seen}
    table = pd.Series(counts, dtype=np.int64, name="count").rename_axis("word")
    return table[table > 0].sort_values(ascending=False, kind="stable")


def _offered(known: Corpus, given: Corpus) -> list[Observation]:
    """The observations that the fit has, and any others that are tokens."""
    names, of_tokens = {x.name for x in known.observations}, observed_words(given)
    return [x for n, x in enumerate(given.observations) if x.name in names or n in of_tokens]


def _unseen_context(corpus: Corpus, documents: NDArray[np.int64], fitted: Corpus) -> InputError:
    first = documents[0]
    sequence = str(corpus.sequence_ids[corpus.document_sequences[first]])
    time = pd.Index(corpus.times)[first]  # pandas prints a date as people write it.
    return InputError(
        f"Sequence {sequence!r}, time {time}: the fit has no context "
        f"{corpus.context_names[corpus.contexts[first]]!r:.60}. Its contexts: "
        f"{listed_contexts(fitted)}. Documents with any other: {len(documents):,}. "
        "Give them one of these, or fit again on data that has their values."
    )
