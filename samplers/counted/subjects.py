"""Each token's subject, and the count tables that follow from those."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.numerics.compiling import compiled
from sttm.model.numerics.simd import table
from sttm.model.parts.part import Arrays
from sttm.model.parts.subjects import FROM_STATE, FROM_SUBJECT, SubjectPart

from .groups import Tokens

SubjectLabels = NDArray[np.int16]
# The label of a token that came from its state.
NO_SUBJECT = -1


class Subjects(NamedTuple):
    """The subjects lie along a padded last axis."""

    num_subjects: int
    y: SubjectLabels  # [token]
    state_sources: NDArray[np.int32]  # [state, source]
    sequence_subjects: NDArray[np.int32]  # [sequence, subject]
    word_subjects: NDArray[np.int32]  # [word, subject]
    totals: NDArray[np.float64]  # [channel, subject]
    word_channels: NDArray[np.uint32]
    channel_sizes: NDArray[np.int64]

    @classmethod
    def empty(cls, corpus: Corpus, states: int, subjects: int) -> Subjects:
        totals = table(corpus.num_channels, subjects, np.float64)
        totals[:, subjects:] = np.inf  # This gives the padding no weight.
        return cls(
            subjects,
            np.full(corpus.num_tokens, NO_SUBJECT, np.int16),
            np.zeros((states, 2), np.int32),
            table(corpus.num_sequences, subjects, np.int32),
            table(corpus.num_words, subjects, np.int32),
            totals,
            corpus.word_channels.view(np.uint32),
            np.diff(corpus.channel_offsets),
        )

    def tables(self, part: SubjectPart, corpus: Corpus) -> Arrays:
        size = self.num_subjects
        return {
            part.sources.name: self.state_sources,
            part.mixtures.name: self.sequence_subjects[:, :size],
        } | {
            words.name: self.word_subjects[text.words(corpus), :size].T
            for words, text in zip(part.words, part.texts, strict=True)
        }


@compiled
def recount_subjects(tokens: Tokens, s: NDArray[np.int32], subjects: Subjects) -> None:
    """Fill the tables from y."""
    y, size, offsets = subjects.y, subjects.num_subjects, tokens.document_offsets
    subjects.state_sources[:] = 0
    subjects.sequence_subjects[:] = 0
    subjects.word_subjects[:] = 0
    subjects.totals[:, :size] = 0
    for sequence in range(len(subjects.sequence_subjects)):
        start, stop = tokens.sequence_offsets[sequence], tokens.sequence_offsets[sequence + 1]
        for token in range(np.uint64(offsets[start]), np.uint64(offsets[stop])):
            # A token with no subject adds 0 to the first, as a branch would be mispredicted.
            word, subject, has = tokens.words[token], np.uint64(max(y[token], 0)), y[token] >= 0
            state = np.uint64(s[tokens.documents[token]])
            subjects.state_sources[state, FROM_SUBJECT if has else FROM_STATE] += 1
            subjects.sequence_subjects[sequence, subject] += has
            subjects.word_subjects[word, subject] += has
    for word, channel in enumerate(subjects.word_channels):
        for column in range(size):
            subjects.totals[channel, column] += subjects.word_subjects[word, column]
