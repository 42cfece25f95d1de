"""Which group each fitted sequence is in, from what the user gives."""

import re
from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.errors import InputError, plural

from ..reading.advice import column_among
from ..reading.categories import MAY_BE_MISSING
from ..reading.cells import cell_text, natural

MAX_GROUPS = 20
_WHOLE = re.compile(r"0*([0-9]+?)([.,]0+)?")


class Grouping(NamedTuple):
    """`codes` is (M,) each sequence's place in `labels`, or -1. `note` says who is left out."""

    labels: list[str]
    codes: NDArray[np.int64]
    note: str

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.codes[self.codes >= 0])


def grouping(corpus: Corpus, groups: Any) -> Grouping:
    series = _by_id(corpus, groups)
    sequences = _places(series.index, corpus)
    if (sequences < 0).all():
        raise InputError(
            f"No id of the groups is one of the fit's. Theirs: {_some(series.index)}. The fit's: "
            f"{_some(corpus.sequence_ids)}. Index the groups by sequence id."
        )
    strangers = series.index[sequences < 0].nunique()
    labels, values = _levels(series[sequences >= 0])
    sequences, values = sequences[sequences >= 0][values >= 0], values[values >= 0]
    codes = np.full(corpus.num_sequences, -1)
    codes[sequences] = values
    for place in np.flatnonzero(codes[sequences] != values)[:1]:
        both = labels[values[place]], labels[codes[sequences[place]]]
        raise InputError(
            f"Sequence {_some([corpus.sequence_ids[sequences[place]]])} is in two groups: "
            f"{_some(both)}. A group holds whole sequences. For a column that varies within them, "
            "such as the speaker, see states_by."
        )
    for label in compress(labels, np.bincount(codes + 1)[1:] < 2):
        raise InputError(
            f"The group {label!r:.60} has one sequence, so nothing shows how its sequences vary. "
            "Join it to another, or leave its value blank."
        )
    _require_unseen(corpus, codes)
    note = ""
    if blank := int((codes < 0).sum()):
        note += f" Left out for want of a group: {plural(blank, 'sequence')}."
    if strangers:
        note += f" Ids of the groups that the fit does not have: {strangers:,}."
    for label in (label for label in labels if label.lower() in MAY_BE_MISSING):
        note += f" {label!r} counts as a group. If it means none, leave it blank."
    return Grouping(labels, codes, note)


def _by_id(corpus: Corpus, groups: Any) -> pd.Series:
    if isinstance(groups, str):
        advice = " Give the groups by sequence id: in a file, or in Python as a Series."
        column = corpus.columns[column_among(corpus.columns, groups, "The fit", advice)]
        ids = corpus.sequence_ids[corpus.document_sequences[corpus.source_rows.documents]]
        return pd.Series(pd.Categorical.from_codes(column.values, column.levels), ids)
    if isinstance(groups, Mapping):
        return pd.Series(list(groups.values()), pd.Index(list(groups), dtype=object), dtype=object)
    if not isinstance(groups, pd.Series) or groups.index.nlevels > 1:
        raise InputError(
            "Groups come as a Series by sequence id, a dict, or the name of a column, such as "
            "table.set_index('sequence')['outcome']."
        )
    if _are_row_numbers(groups.index, corpus):
        raise InputError(
            "These groups seem to be indexed by row, and not by sequence id. Index them as in "
            "table.set_index('sequence')['outcome']."
        )
    return groups


def _are_row_numbers(index: pd.Index, corpus: Corpus) -> bool:
    """pandas' own index would match many of a corpus's numeric ids, and all of them wrongly."""
    if index.name is not None or index.dtype.kind != "i" or not index.is_unique:
        return False
    if len(index) == len(corpus.source_rows.documents) > corpus.num_sequences:
        return True
    is_default = isinstance(index, pd.RangeIndex) and index.start == 0
    return is_default and len(index) <= corpus.num_sequences and -1 in _places(index, corpus)


def _places(ids: pd.Index, corpus: Corpus) -> NDArray[np.int64]:
    """Each id's sequence, or -1. A number matches however it is written, if only one does."""
    known = list(map(cell_text, corpus.sequence_ids.tolist()))
    exact = {name: place for place, name in enumerate(known)}
    loose = pd.Series(range(len(known)), list(map(_spelling, known)))
    numbers = loose[~loose.index.duplicated(keep=False)].to_dict()
    codes, distinct = pd.factorize(ids)
    texts = list(map(cell_text, distinct.tolist()))
    # Where the ids are given as the fit has them, aX3 is not a way to write ax3.
    taken = {exact[text] for text in texts if text in exact and not _WHOLE.fullmatch(text)}
    guesses = (numbers.get(_spelling(text), -1) for text in texts)
    places = [exact.get(x, -1 if n in taken else n) for x, n in zip(texts, guesses, strict=True)]
    return np.array([*places, -1])[codes]


def _levels(series: pd.Series) -> tuple[list[str], NDArray[np.int64]]:
    """The groups in order, each in its commonest spelling, and each value's group or -1."""
    try:
        codes, distinct = pd.factorize(series)
    except TypeError:
        raise InputError("Each sequence needs one group, such as 'yes', and not a list.") from None
    texts = list(map(cell_text, distinct.tolist()))
    spellings: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes + 1)[1:], kind="stable"):
        if texts[code]:
            spellings.setdefault(_spelling(texts[code]), texts[code])
    labels = sorted(spellings.values(), key=natural)
    if isinstance(series.dtype, pd.CategoricalDtype) and series.cat.ordered:
        labels = [x for x in map(cell_text, series.cat.categories.tolist()) if x in labels]
    if len(labels) > MAX_GROUPS:
        raise InputError(
            f"There are {len(labels):,} groups, past the limit of {MAX_GROUPS}: {_some(labels)}. "
            "Put numbers into a few ranges first, as pandas.qcut does."
        )
    if len(labels) < 2:
        raise InputError(
            f"It takes two groups to compare. The fit's sequences have: {_some(labels)}."
        )
    places = {_spelling(label): place for place, label in enumerate(labels)}
    return labels, np.array([*(places.get(_spelling(text), -1) for text in texts), -1])[codes]


def _spelling(text: str) -> str:
    """What Yes and yes share, and 7, 007 and 7.0."""
    return match[1] if (match := _WHOLE.fullmatch(text)) else " ".join(text.casefold().split())


def _require_unseen(corpus: Corpus, codes: NDArray[np.int64]) -> None:
    """States that were fitted knowing the groups differ between them even if the text does not."""
    for what, documents, values in _seen(corpus):
        groups = codes[corpus.document_sequences[documents]]
        pairs = pd.unique((values.astype(np.int64) * MAX_GROUPS + groups)[groups >= 0])
        levels, told = len(set(pairs // MAX_GROUPS)), len(set(pairs % MAX_GROUPS))
        # A value that few sequences share tells any grouping, and so favours none.
        if told > 1 and len(pairs) == levels <= (codes >= 0).sum() / 2:
            raise InputError(
                f"The fit was told these groups, by {what}. Its states would differ between them "
                "even if their text did not. Fit again without that column to test them."
            )


def _seen(corpus: Corpus) -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
    if corpus.context_names:
        yield "its contexts", np.arange(corpus.num_documents), corpus.contexts
    if corpus.channel_names:
        yield "its channels", corpus.token_documents, corpus.token_channels
    for name, _, documents, values in corpus.observations:
        if name not in corpus.settings.get("form", ()):
            yield f"the observed column {name!r}", documents, values


def _some(values: Any) -> str:
    shown = [f"{cell_text(value)!r:.60}" for value in list(values)[:3]]
    return ", ".join(shown + ["and more"] * (len(values) > 3)) or "none"
