"""What a whole sequence is about, apart from its states.

    x[i] ~ rho[s[t]]      0 if the token comes from its state, and 1 if from a subject
    y[i] ~ omega[m]       that subject, from the mixture of its sequence
    w[i] ~ chi[y[i]]      if x[i] is 1

A token uses only one of z and y, and the other sums out. So a chain keeps one label for it, which
is also called z: its topic, or K plus its subject.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..corpus import Corpus
from .part import Cells, CountTable
from .text import TextPart

FROM_STATE, FROM_SUBJECT = 0, 1

STATE_SOURCES = CountTable("state_sources", ("state", "source"), "rho", "mu")
SEQUENCE_SUBJECTS = CountTable("sequence_subjects", ("sequence", "subject"), "omega", "kappa")
SUBJECT_WORDS = CountTable("subject_words", ("subject", "word"), "chi", "delta")


@dataclass(frozen=True)
class SubjectPart:
    """Channels share a sequence's mixture and a state's rate. A subject has words in each."""

    num_subjects: int
    texts: tuple[TextPart, ...]
    sources = STATE_SOURCES
    mixtures = SEQUENCE_SUBJECTS

    @cached_property
    def words(self) -> tuple[CountTable, ...]:
        return tuple(SUBJECT_WORDS.numbered(text.channel) for text in self.texts)

    @property
    def tables(self) -> tuple[CountTable, ...]:
        return self.sources, self.mixtures, *self.words

    def sizes(self, corpus: Corpus) -> dict[str, int]:
        return {"source": 2, "sequence": corpus.num_sequences, "subject": self.num_subjects}

    def cells(self, corpus: Corpus, s: NDArray[Any], z: NDArray[Any]) -> list[Cells]:
        y, documents = z.astype(np.int32) - self.texts[0].num_topics, corpus.token_documents
        x = y >= 0
        cells: list[Cells] = [
            (s[documents], x.astype(np.int32)),
            (corpus.document_sequences[documents[x]], y[x]),
        ]
        for text in self.texts:
            tokens = text.tokens(corpus)
            tokens = tokens[x[tokens]]
            cells.append((y[tokens], corpus.words[tokens] - text.words(corpus).start))
        return cells
