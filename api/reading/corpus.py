"""`read_corpus`: put a table's documents in order, and turn them into a corpus."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.errors import InputError, plural, require_count
from sttm.reading.columns import Columns, Table
from sttm.reading.formats import read_file, read_frame
from sttm.reading.times import read_times
from sttm.reading.words import Tokenizer, cut_vocabulary, encode, lacks_spaces, normalize

MAX_CONTEXTS = 200

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Iterable[Iterable[Iterable[str]]]

# What `like` carries over. The rest describes one file, or depends on its word counts.
_DEFAULTS: dict[str, Any] = {
    "sequence": "sequence",
    "text": "text",
    "time": None,
    "context": None,
    "time_format": None,
    "lowercase": True,
    "stop_words": [],
}


def read_corpus(
    source: Source,
    *,
    sequence: str | None = None,
    text: str | None = None,
    time: str | bool | None = None,
    context: str | None = None,
    time_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    tokenizer: Tokenizer | None = None,
    lowercase: bool | None = None,
    stop_words: Iterable[str] | None = None,
    min_count: int = 1,
    max_share: float = 1.0,
    max_words: int | None = None,
    like: Corpus | None = None,
) -> Corpus:
    """Read a table that has a row for each document. No document is ever dropped.

    With a time column, sequences are sorted by id and documents by time; documents with equal
    times keep the order of their rows. Without one, everything keeps the order of the rows.
    `corpus.notes` says what was dropped or assumed.

    Args:
        source: A CSV, TSV, JSON Lines, Parquet or xlsx file, a DataFrame, or nested lists of
            tokens. Text files may be compressed (.gz, .bz2, .xz).
        sequence: The column that says which sequence a document is in. Default "sequence".
        text: The column of text, or of token lists, which are left as they are. Default "text".
        time: The column of numbers or dates to sort by, or False for row order. By default
            "time", "timestamp", "datetime", "created_at", "sent_at" or "date", if there is one.
        context: A column, such as the speaker, whose values each get a transition table.
        time_format: A `strptime` format, for dates that can be read in two ways.
        encoding: The encoding of a text file that is not UTF-8.
        sheet: Which sheet of a workbook to read, if several have the columns.
        tokenizer: A function from text to tokens, in place of `sttm.tokenize`. It cannot be saved
            with a fit, so pass it again to read new data.
        lowercase: Whether the built-in tokenizer lower-cases, as it does by default.
        stop_words: Words to drop. By default none: function words say much about a state.
        min_count: Drop words seen fewer times than this.
        max_share: Drop words found in more than this share of the documents.
        max_words: Keep only this many of the commonest words.
        like: A corpus, such as `fit.corpus`, whose columns, time format, case and stop words are
            the defaults. Its frequency cuts are not made again: a fit matches new data by word.
    """
    if isinstance(stop_words, str | os.PathLike):
        raise InputError(f"stop_words is {stop_words!r}, where a list of words belongs.")
    if not isinstance(max_share, Real) or not 0 < max_share <= 1:
        raise InputError(f"max_share must be above 0 and at most 1, not {max_share!r}.")
    if tokenizer is not None and not callable(tokenizer):
        raise InputError(f"tokenizer must be a function from text to tokens, not {tokenizer!r}.")
    cuts: dict[str, Any] = {
        "min_count": require_count("min_count", min_count),
        "max_share": float(max_share),
        "max_words": None if max_words is None else require_count("max_words", max_words),
    }
    settings = _settings(
        like,
        tokenizer,
        sequence=sequence,
        text=text,
        time=time,
        context=context,
        time_format=time_format,
        lowercase=lowercase,
        stop_words=None if stop_words is None else sorted(set(map(str, stop_words))),
    )

    columns = Columns(*(settings[role] for role in Columns._fields))
    if isinstance(source, pd.DataFrame):
        corpus = _from_table(read_frame(source, columns), settings, tokenizer)
    elif isinstance(source, str | os.PathLike):
        table = read_file(Path(source).expanduser(), columns, _known(encoding), sheet)
        corpus = _from_table(table, settings, tokenizer)
    elif context is None:
        corpus = Corpus.from_tokens(source)
    else:
        raise InputError("Lists have no columns. Use Corpus.from_tokens(..., contexts=...).")

    stopped = set(settings["stop_words"])
    if tokenizer is None:
        stopped |= {normalize(word, settings["lowercase"]) for word in stopped}
    notes = list(corpus.notes)
    if tokenizer is None and lacks_spaces(corpus.vocabulary):
        notes.append("Much of the text has no spaces between words. It needs its own tokenizer.")
    corpus, dropped = cut_vocabulary(corpus, stopped, **cuts)
    return replace(corpus, settings=settings | cuts, notes=(*notes, *dropped))


def _settings(like: Corpus | None, tokenizer: Tokenizer | None, **given: Any) -> dict[str, Any]:
    if like is not None and not isinstance(like, Corpus):
        raise InputError(f"like must be a Corpus, such as fit.corpus, not {type(like).__name__}.")
    earlier = {} if like is None else like.settings
    if earlier.get("tokenizer") and tokenizer is None:
        raise InputError(
            f"The fitted text was split by your own tokenizer ({earlier['tokenizer']}), which "
            "cannot be saved. In Python, pass it again: "
            "sttm.read_corpus(file, like=fit.corpus, tokenizer=...)."
        )
    settings = {
        name: earlier.get(name, default) if given[name] is None else given[name]
        for name, default in _DEFAULTS.items()
    }
    for role in Columns._fields:
        if not isinstance(settings[role], str | None) and (role, settings[role]) != ("time", False):
            raise InputError(f"{role} must be the name of a column, not {settings[role]!r}.")
    name = (
        None if tokenizer is None else getattr(tokenizer, "__qualname__", type(tokenizer).__name__)
    )
    return settings | {"tokenizer": name}


def _known(encoding: str | None) -> str | None:
    try:
        "a".encode(encoding or "utf-8")
    except LookupError as error:
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252 or utf-16.") from error
    return encoding


def _from_table(table: Table, settings: dict[str, Any], tokenizer: Tokenizer | None) -> Corpus:
    timed = "time" in table.cells
    sequences, ids = _number_sequences(table, by_id=timed)
    offsets = np.concatenate([[0], np.cumsum(np.bincount(sequences))])
    if timed:
        keys, values = read_times(table, sequences, settings["time_format"])
        order = np.lexsort((keys, sequences))
        keys, times = keys[order], values[order]
        if table.names["time"].lower() != "time" and settings["time"] is None:
            table.notes.append(f"Documents are in the order of the column {table.names['time']!r}.")
        if ties := ((keys[1:] == keys[:-1]) & (np.diff(sequences[order]) == 0)).sum():
            table.notes.append(
                f"{plural(ties, 'document')} had the same time as the one before. "
                "Equal times keep the order of their rows."
            )
    else:
        order = np.argsort(sequences, kind="stable")
        times = np.arange(len(order)) - offsets[sequences[order]]
        if settings["time"] is None:
            table.notes.append("There is no time column, so documents keep the order of the rows.")
    if len(ids) == len(order) > 1:
        table.notes.append(
            "Every sequence has one document, so there are no transitions to learn from. "
            f"Is {table.names['sequence']!r} the column that groups documents?"
        )

    tokens, texts = encode(table, order, tokenizer, settings["lowercase"])
    corpus = replace(
        Corpus.from_arrays(tokens.words, tokens.offsets, offsets, tokens.vocabulary),
        sequence_ids=ids,
        times=times,
        texts=np.array(texts, object),
        notes=tuple(table.notes),
    )
    if "context" not in table.cells:
        return corpus
    contexts = np.array(table.required_text("context"), object)
    if (distinct := len(set(contexts))) > MAX_CONTEXTS:
        raise InputError(
            f"{table.source}: the context column {table.names['context']!r} has {distinct:,} "
            f"values, past the limit of {MAX_CONTEXTS}. Each gets its own transition table, "
            "so use a column with few values, such as a speaker's role."
        )
    _require_one_spelling(table, contexts)
    return corpus.with_contexts(contexts[order])


def _require_one_spelling(table: Table, contexts: NDArray[Any]) -> None:
    """Agent beside agent would split one speaker's transitions between two tables."""
    spellings: dict[str, str] = {}
    for value, _ in Counter(contexts).most_common():
        usual = spellings.setdefault(unicodedata.normalize("NFKC", value).casefold(), value)
        if usual != value:
            raise table.error(
                "context",
                int(np.argmax(contexts == value)),
                f"{value!r:.40} and {usual!r:.40} look like one value, but would get a transition "
                "table each. Write them alike or, if they differ, rename one.",
            )


def _number_sequences(table: Table, by_id: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's sequence, numbered by id or by first appearance, and the ids in that order."""
    sequences, ids = pd.factorize(np.array(table.required_text("sequence"), object))
    if by_id:
        order = np.array(sorted(range(len(ids)), key=lambda place: _natural(ids[place])))
        sequences, ids = np.argsort(order)[sequences], ids[order]
    # Whole numbers stay numbers, so that results join to the frame that they came from.
    if all(type(cell) is int and abs(cell) < 2**63 for cell in table.cells["sequence"]):
        ids = ids.astype(np.int64)
    return sequences, ids


def _natural(name: str) -> tuple[str, str]:
    """A sort key under which chat9 comes before chat10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name
