"""Sequences of documents, stored flat so that ragged data needs no padding."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError, plural, require_count
from .members import Column, Observation, Rows, gather, members_of, places
from .nesting import as_list, flatten, place_of

MAX_TOKENS = 2**31 - 1


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """M sequences that hold D documents that hold N tokens, each numbered through the whole corpus.

    Build one with `sttm.read_corpus`, `Corpus.from_tokens` or `Corpus.from_ids`. A document is
    what has a state: a row of the source or, if it was read with `step`, a time step.

    Attributes:
        words: (N,) the vocabulary index of each token.
        document_offsets: (D + 1,) where each document starts in `words`.
        sequence_offsets: (M + 1,) the first document of each sequence.
        vocabulary: The V words. With channels, each channel's words in turn.
        sequence_ids: (M,) the user's name for each sequence.
        times: (D,) the user's time for each document.
        contexts: (D,) which transition table leads into each document.
        context_names: What each context is called. Empty in the plain model, which has one table.
        texts: (D,) the documents as written, if they were read from text.
        settings: How the file was read and split into words, as JSON values.
        notes: What reading dropped, in plain sentences.
        channel_names: The H kinds of text. Empty in the plain model, which has one.
        channel_offsets: (H + 1,) where each channel starts in `vocabulary`.
        observations: What the state emits beside words.
        rows: The rows of the source, if there was one.
        columns: The source's columns that have few values, by name. The model does not see them.
    """

    words: NDArray[np.int32]
    document_offsets: NDArray[np.int64]
    sequence_offsets: NDArray[np.int64]
    vocabulary: tuple[str, ...]
    sequence_ids: NDArray[Any]
    times: NDArray[Any]
    contexts: NDArray[np.int32]
    context_names: tuple[str, ...] = ()
    texts: NDArray[Any] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    channel_names: tuple[str, ...] = ()
    channel_offsets: NDArray[np.int64] = field(default_factory=lambda: np.zeros(1, np.int64))
    observations: tuple[Observation, ...] = ()
    rows: Rows | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Compiled loops do not check bounds, so nothing malformed may get past this point.
        if len(self.sequence_offsets) < 2:
            raise InputError("The corpus is empty: it needs at least one document.")
        require_count("The number of tokens", len(self.words), 0, MAX_TOKENS)
        if not self.channel_names:
            object.__setattr__(self, "channel_offsets", [0, self.num_words])
        for name, dtype in _INDEX_TYPES.items():
            object.__setattr__(self, name, _indices(name, getattr(self, name), dtype))
        object.__setattr__(self, "observations", tuple(map(self._checked, self.observations)))
        if len({observation.name for observation in self.observations}) < len(self.observations):
            raise InputError("Two observations have the same name.")
        if len(self.channel_offsets) != max(len(set(self.channel_names)), 1) + 1:
            raise InputError("channel_offsets needs one entry more than there are channels.")
        _check_offsets("channel_offsets", self.channel_offsets, self.num_words)
        _check_offsets("document_offsets", self.document_offsets, self.num_tokens)
        _check_offsets("sequence_offsets", self.sequence_offsets, self.num_documents)
        if (empty := np.flatnonzero(self.sequence_lengths == 0)).size:
            raise InputError(f"Sequence {empty[0]} has no documents. Remove it.")
        if len(set(self.word_keys)) < self.num_words:
            repeated = next(w for i, w in enumerate(self.word_keys) if self.word_ids[w] != i)
            raise InputError(f"The vocabulary lists {repeated!r} twice.")
        _check_range("Token", "word id", self.words, self.num_words)
        _check_range("Document", "context", self.contexts, self.num_contexts)
        for name in ("times", "contexts", "texts", "sequence_ids"):
            expected = self.num_sequences if name == "sequence_ids" else self.num_documents
            if (values := getattr(self, name)) is not None and len(values) != expected:
                raise InputError(f"{name} has {len(values)} entries, and needs {expected}.")

    def _checked(self, observation: Observation) -> Observation:
        name, levels, *given = observation
        documents, values = (_indices(f"The observation {name!r}", x, np.int32) for x in given)
        if len(documents) != len(values) or (np.diff(documents) < 0).any():
            raise InputError(f"The observation {name!r} needs a document for each value, in order.")
        if not 0 < len(set(levels)) == len(levels):
            raise InputError(f"The observation {name!r} needs levels, each listed once.")
        _check_range(f"In {name!r}, value", "document", documents, self.num_documents)
        _check_range(f"In {name!r}, value", "level", values, len(levels))
        return Observation(name, tuple(levels), documents, values)

    @classmethod
    def from_tokens(
        cls,
        sequences: Iterable[Iterable[Iterable[str]]],
        vocabulary: Sequence[str] | None = None,
        *,
        contexts: Iterable[Iterable[object]] | None = None,
    ) -> Corpus:
        """Build a corpus from sequences of documents of tokens, which are taken as they are.

        The vocabulary defaults to the sorted tokens. `contexts` has a value for each document,
        nested as the documents are.
        """
        tokens, document_offsets, sequence_offsets = flatten(sequences)
        for position, token in enumerate(tokens):
            if not isinstance(token, str):
                place = place_of(position, document_offsets, sequence_offsets)
                raise InputError(f"{place} is {token!r}, not a string. For ids, use from_ids.")
        words = tuple(
            sorted(set(tokens)) if vocabulary is None else as_list(vocabulary, "vocabulary")
        )
        index = {word: number for number, word in enumerate(words)}
        ids = [index.get(token, -1) for token in tokens]
        if -1 in ids:
            position = ids.index(-1)
            place = place_of(position, document_offsets, sequence_offsets)
            raise InputError(
                f"{place} is {tokens[position]!r}, "
                "which is not in the vocabulary. Add it, or leave the vocabulary out: "
                "a fit matches new data to its own vocabulary by word."
            )
        corpus = cls.from_arrays(ids, document_offsets, sequence_offsets, words)
        return corpus._with_nested_contexts(contexts)

    @classmethod
    def from_ids(
        cls,
        sequences: Iterable[Iterable[Iterable[int]]],
        vocabulary: int | Sequence[str],
        *,
        contexts: Iterable[Iterable[object]] | None = None,
    ) -> Corpus:
        """Build a corpus from word ids. `vocabulary` is the words, or how many there are."""
        words = (
            tuple(vocabulary) if isinstance(vocabulary, Iterable) else numbered_words(vocabulary)
        )
        ids, document_offsets, sequence_offsets = flatten(sequences)
        for position, word in enumerate(ids):
            if not isinstance(word, Integral) or not 0 <= int(word) < len(words):
                place = place_of(position, document_offsets, sequence_offsets)
                raise InputError(
                    f"{place} has word id {word!r}. "
                    f"Ids are whole numbers from 0 to {len(words) - 1}."
                )
        corpus = cls.from_arrays(ids, document_offsets, sequence_offsets, words)
        return corpus._with_nested_contexts(contexts)

    @classmethod
    def from_arrays(
        cls,
        words: ArrayLike,
        document_offsets: ArrayLike,
        sequence_offsets: ArrayLike,
        vocabulary: Sequence[str],
    ) -> Corpus:
        """Build a corpus from flat arrays, numbering sequences and times from 0."""
        starts = np.asarray(sequence_offsets)
        return cls(
            words=np.asarray(words),
            document_offsets=np.asarray(document_offsets),
            sequence_offsets=starts,
            vocabulary=tuple(vocabulary),
            sequence_ids=np.arange(len(starts) - 1),
            times=np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts)),
            contexts=np.zeros(starts[-1], np.int32),
        )

    def with_contexts(self, values: Iterable[object]) -> Corpus:
        """Give each distinct value, one for each document, its own transition table."""
        names, contexts = np.unique([str(value) for value in values], return_inverse=True)
        return replace(
            self, contexts=contexts.astype(np.int32), context_names=tuple(names.tolist())
        )

    def with_observation(
        self, name: str, documents: ArrayLike, values: ArrayLike, levels: Sequence[str]
    ) -> Corpus:
        """Add a variable that the state emits: `levels[values[n]]` is seen in `documents[n]`."""
        added = Observation(name, tuple(levels), np.asarray(documents), np.asarray(values))
        return replace(self, observations=(*self.observations, added))

    def _with_nested_contexts(self, contexts: Iterable[Iterable[object]] | None) -> Corpus:
        if contexts is None:
            return self
        nested = [as_list(row, f"contexts[{m}]") for m, row in enumerate(contexts)]
        if [len(row) for row in nested] != self.sequence_lengths.tolist():
            raise InputError("contexts needs a list for each sequence, and a value per document.")
        return self.with_contexts(value for row in nested for value in row)

    def select(self, sequences: ArrayLike) -> Corpus:
        """Keep the sequences at these positions (or under this mask), with the same vocabulary."""
        chosen = np.arange(self.num_sequences)[np.asarray(sequences)]
        return self.openings(gather(self.sequence_offsets, chosen)[0])

    def openings(self, documents: NDArray[Any]) -> Corpus:
        """Keep these documents, which are the first few, or all, of one sequence after another."""
        words, document_offsets = self.words_of(documents)
        sequence_offsets = np.flatnonzero(np.append(self.is_first[documents], True))
        chosen = self.document_sequences[documents[sequence_offsets[:-1]]]
        rows = members_of(self.source_rows.documents, documents)[0] if self.columns else documents
        return replace(
            self,
            words=words,
            document_offsets=document_offsets,
            sequence_offsets=sequence_offsets,
            sequence_ids=self.sequence_ids[chosen],
            times=self.times[documents],
            contexts=self.contexts[documents],
            texts=None if self.texts is None else self.texts[documents],
            notes=(),
            observations=tuple(each.select(documents) for each in self.observations),
            rows=self.rows and self.rows.select(documents),
            columns={name: column.take(rows) for name, column in self.columns.items()},
        )

    def words_of(self, documents: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[Any]]:
        """The words of these documents, and where each document starts among them."""
        tokens, offsets = gather(self.document_offsets, documents)
        return self.words[tokens], offsets

    def with_vocabulary(self, vocabulary: Sequence[str]) -> Corpus:
        """Match tokens by word to another vocabulary. Tokens outside it go; documents stay."""
        if self.channel_names:
            raise InputError("Each channel has its own words. Use keep_words or matched_to.")
        words = tuple(vocabulary)
        return self._with_tokens(places(self.vocabulary, words)[self.words], vocabulary=words)

    def keep_words(self, kept: NDArray[np.bool_]) -> Corpus:
        """Keep the words under this (V,) mask, and their tokens. Documents stay."""
        before = np.append(0, np.cumsum(kept))
        return self._with_tokens(
            np.where(kept, before[:-1], -1)[self.words],
            vocabulary=tuple(self.vocabulary[word] for word in np.flatnonzero(kept)),
            channel_offsets=before[self.channel_offsets],
        )

    def matched_to(self, other: Corpus) -> Corpus:
        """Take another corpus's channels, words and levels, by name. What it lacks goes."""
        ours, nothing = {each.name: each for each in self.observations}, np.zeros(0, np.int32)
        rows = self.rows
        if rows and rows.channels is not None:
            channels = places(self.channel_names, other.channel_names)
            rows = rows._replace(channels=channels[rows.channels])
        return self._with_tokens(
            places(self.word_keys, other.word_keys)[self.words],
            vocabulary=other.vocabulary,
            channel_names=other.channel_names,
            channel_offsets=other.channel_offsets,
            observations=tuple(
                ours.get(name, Observation(name, levels, nothing, nothing)).with_levels(levels)
                for name, levels, *_ in other.observations
            ),
            rows=rows,
        )

    def keep_tokens(self, kept: NDArray[np.bool_]) -> Corpus:
        """Keep the tokens under this (N,) mask. Words and documents stay."""
        return self._with_tokens(np.where(kept, self.words, -1))

    def _with_tokens(self, words: NDArray[Any], **fields: Any) -> Corpus:
        """Give each token a new word, or drop it for -1."""
        offsets = np.append(0, np.cumsum(words >= 0))[self.document_offsets]
        return replace(self, words=words[words >= 0], document_offsets=offsets, **fields)

    @property
    def num_sequences(self) -> int:
        return len(self.sequence_offsets) - 1

    @property
    def num_documents(self) -> int:
        return len(self.document_offsets) - 1

    @property
    def num_tokens(self) -> int:
        return len(self.words)

    @property
    def num_emitted(self) -> int:
        """Tokens and observed values."""
        return self.num_tokens + sum(len(observation.values) for observation in self.observations)

    @property
    def num_words(self) -> int:
        return len(self.vocabulary)

    @property
    def num_contexts(self) -> int:
        return max(len(self.context_names), 1)

    @property
    def num_channels(self) -> int:
        return len(self.channel_offsets) - 1

    @property
    def sequence_lengths(self) -> NDArray[np.int64]:
        """(M,) documents in each sequence."""
        return np.diff(self.sequence_offsets)

    @property
    def document_lengths(self) -> NDArray[np.int64]:
        """(D,) tokens in each document."""
        return np.diff(self.document_offsets)

    @property
    def document_places(self) -> NDArray[np.int64]:
        """(D,) how many documents of its sequence come before each."""
        return np.arange(self.num_documents) - self.sequence_offsets[self.document_sequences]

    @cached_property
    def word_channels(self) -> NDArray[np.int32]:
        """(V,) the channel of each word."""
        channels = np.arange(self.num_channels, dtype=np.int32)
        return np.repeat(channels, np.diff(self.channel_offsets))

    @cached_property
    def token_channels(self) -> NDArray[np.int32]:
        """(N,) the channel of each token."""
        return self.word_channels[self.words]

    @cached_property
    def word_keys(self) -> tuple[str, ...]:
        """A distinct name for each word: with channels, "channel: word"."""
        if not self.channel_names:
            return self.vocabulary
        pairs = zip(self.word_channels.tolist(), self.vocabulary, strict=True)
        return tuple(f"{self.channel_names[channel]}: {word}" for channel, word in pairs)

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.word_keys)}

    @cached_property
    def word_counts(self) -> NDArray[np.int64]:
        """(V,) how often each word occurs."""
        return np.bincount(self.words, minlength=self.num_words)

    @cached_property
    def token_documents(self) -> NDArray[np.int32]:
        """(N,) the document that holds each token."""
        return np.repeat(np.arange(self.num_documents, dtype=np.int32), self.document_lengths)

    @cached_property
    def document_sequences(self) -> NDArray[np.int32]:
        """(D,) the sequence that holds each document."""
        return np.repeat(np.arange(self.num_sequences, dtype=np.int32), self.sequence_lengths)

    @cached_property
    def is_first(self) -> NDArray[np.bool_]:
        """(D,) whether each document opens its sequence."""
        first = np.zeros(self.num_documents, np.bool_)
        first[self.sequence_offsets[:-1]] = True
        return first

    @property
    def has_steps(self) -> bool:
        """Whether rows were joined into time steps."""
        return self.rows is not None and self.rows.times is not None

    @cached_property
    def source_rows(self) -> Rows:
        """`rows` with their times and texts. A corpus that has none has a row for each document."""
        rows = self.rows or Rows(np.arange(self.num_documents), np.arange(self.num_documents))
        return rows if self.has_steps else rows._replace(times=self.times, texts=self.texts)

    @cached_property
    def filled_documents(self) -> NDArray[np.int64]:
        """All documents but the steps that hold no row."""
        return np.flatnonzero(np.bincount(self.source_rows.documents))

    def to_ids(self) -> list[list[list[int]]]:
        """The word ids as nested lists, as `from_ids` takes them."""
        documents = [ids.tolist() for ids in np.split(self.words, self.document_offsets[1:-1])]
        starts = self.sequence_offsets
        return [documents[start:stop] for start, stop in zip(starts[:-1], starts[1:], strict=True)]

    def __repr__(self) -> str:
        sizes = [
            plural(self.num_sequences, "sequence"),
            plural(self.source_rows.documents.size, "document"),
            *([plural(self.num_documents, "step")] if self.has_steps else []),
            plural(self.num_tokens, "token"),
            plural(self.num_words, "word"),
            *([plural(self.num_contexts, "context")] if self.context_names else []),
            *([plural(self.num_channels, "channel")] if self.channel_names else []),
            *([plural(len(self.observations), "observation")] if self.observations else []),
        ]
        return f"Corpus({', '.join(sizes)})"

    def _repr_html_(self) -> str:
        commonest = np.argsort(-self.word_counts, kind="stable")[:15]
        named = {
            "Contexts": self.context_names,
            "Channels": self.channel_names,
            "Observations": [each.name for each in self.observations],
        }
        lines = [
            f"A sequence has {np.median(self.sequence_lengths):g} documents and a document "
            f"{np.median(self.document_lengths):g} tokens, at the median.",
            f"Commonest words: {' '.join(self.vocabulary[word] for word in commonest)}",
            *(f"{title}: {', '.join(names)}" for title, names in named.items() if names),
            *self.notes,
        ]
        items = "".join(f"<li>{escape(line[:300])}</li>" for line in lines)
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{self!r}</b><ul>{items}</ul></div>'


_INDEX_TYPES = {
    "words": np.int32,
    "document_offsets": np.int64,
    "sequence_offsets": np.int64,
    "contexts": np.int32,
    "channel_offsets": np.int64,
}


def numbered_words(num_words: int) -> tuple[str, ...]:
    """A vocabulary for data that has only ids."""
    return tuple(f"w{number}" for number in range(require_count("The number of words", num_words)))


def _indices(name: str, given: Any, dtype: Any) -> NDArray[Any]:
    stored = np.ascontiguousarray(given, dtype=dtype)
    if stored.ndim != 1 or not np.array_equal(given, stored):
        raise InputError(f"{name} must be a flat array of whole numbers.")
    return np.require(stored, requirements="W")


def _check_offsets(name: str, offsets: NDArray[Any], end: int) -> None:
    if len(offsets) == 0 or offsets[0] != 0 or offsets[-1] != end or (np.diff(offsets) < 0).any():
        raise InputError(f"{name} must rise from 0 to {end}.")


def _check_range(owner: str, what: str, values: NDArray[Any], size: int) -> None:
    if values.size and not 0 <= values.min() <= values.max() < size:
        position = np.flatnonzero((values < 0) | (values >= size))[0]
        raise InputError(
            f"{owner} {position} has {what} {values[position]}, outside 0 to {size - 1}."
        )
