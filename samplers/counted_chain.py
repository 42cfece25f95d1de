"""What the chains of the compiled kernels share: s, z, their counts and the priors."""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.counts import Counts, count_transitions
from sttm.model.errors import InputError
from sttm.model.forward import Text
from sttm.model.parameters import Priors
from sttm.samplers.chain import STARTING_PRIORS, Configuration, Snapshot
from sttm.samplers.groups import Groups, copy_topics, recount, regroup
from sttm.samplers.prior_update import log_evidence, update_prior
from sttm.samplers.tables import TopicTables
from sttm.samplers.topic_pass import LARGE_GROUP, update_topics
from sttm.samplers.variates import Stream, new_stream, spawn_generator

if TYPE_CHECKING:
    from sttm.model.declaration import STTM


class CountedChain(ABC):
    """A `Chain` whose moves update count tables in place. z lives in `groups.topics`."""

    _priors: Priors

    def __init__(self, model: "STTM", corpus: Corpus, stream: Stream, num_warmup: int = 0) -> None:
        model.check(corpus)
        self.model, self.corpus, self.text = model, corpus, Text.of(corpus)
        self.stream, self.iteration, self.num_warmup = stream, 0, num_warmup
        self.groups = Groups.empty(corpus.num_tokens, corpus.num_words, model.num_states)
        self.tables = TopicTables.empty(model.num_states, model.num_topics, corpus.num_words)

    @classmethod
    def start(
        cls,
        model: "STTM",
        corpus: Corpus,
        seed: Any,
        num_warmup: int,
        initial: Configuration | None,
    ) -> Self:
        chain = cls(model, corpus, new_stream(seed), num_warmup)
        chain.move_to(chain._scattered() if initial is None else initial)
        return chain

    @classmethod
    def restore(cls, model: "STTM", corpus: Corpus, snapshot: Snapshot) -> Self:
        chain = cls(model, corpus, snapshot["stream"].astype(np.uint64))
        chain.iteration, chain.num_warmup = snapshot["progress"].tolist()
        chain._set_states(snapshot["s"], Priors(*snapshot["priors"]))
        chain.groups.topics[:] = _checked(
            "z", snapshot["grouped_z"], corpus.num_tokens, model.num_topics
        )
        recount(chain.groups, chain.tables)
        return chain

    def snapshot(self) -> Snapshot:
        return {
            "s": self.s.copy(),
            "grouped_z": self.groups.topics.copy(),
            "priors": np.array(self._priors),
            "progress": np.array([self.iteration, self.num_warmup], np.int64),
            "stream": self.stream.copy(),
        }

    @staticmethod
    def snapshot_layout(corpus: Corpus) -> np.dtype[np.void]:
        """A snapshot as one record."""
        return np.dtype(
            [
                ("stream", np.uint64, (1,)),
                ("progress", np.int64, (2,)),
                ("priors", np.float64, (3,)),
                ("s", np.int32, (corpus.num_documents,)),
                ("grouped_z", np.uint16, (corpus.num_tokens,)),
            ]
        )

    def configuration(self) -> Configuration:
        """Where the chain is, as `move_to` takes it."""
        z = np.empty(self.corpus.num_tokens, np.uint16)
        copy_topics(self.text, self.s, self.groups, z, False)
        return Configuration(self.states(), z, self._priors)

    def move_to(self, configuration: Configuration) -> None:
        """Put the chain at any s and z."""
        self._set_states(configuration.s, configuration.priors)
        z = _checked("z", configuration.z, self.corpus.num_tokens, self.model.num_topics)
        copy_topics(self.text, self.s, self.groups, z.astype(np.uint16), True)
        recount(self.groups, self.tables)

    def sweep(self) -> None:
        self.update()
        if self.iteration >= self.sweeps_with_held_priors:
            self.update_priors()
        self.iteration += 1

    @abstractmethod
    def update(self) -> None:
        """Update s and z, given the priors."""

    @property
    def sweeps_with_held_priors(self) -> int:
        return self.num_warmup // 2

    def update_topics(self, large_group: int = LARGE_GROUP) -> None:
        """Draw each z given all else."""
        update_topics(self.groups, self.tables, self._priors, large_group, self.stream)

    def update_priors(self) -> None:
        """Draw each learned prior given s and z."""
        for name in self.model.learned_priors:
            value = update_prior(getattr(self._priors, name), *self._table_of(name), self.stream)
            self._priors = self._priors._replace(**{name: value})

    def log_joint(self) -> float:
        """log p(s, z, w | priors)."""
        priors = self._priors._asdict()
        return sum(log_evidence(prior, *self._table_of(name)) for name, prior in priors.items())

    def _table_of(self, prior: str) -> tuple[NDArray[np.int32], NDArray[np.int64], int]:
        """The cells, row totals and row length of the table under a prior."""
        model, tables = self.model, self.tables
        if prior == "alpha":
            return tables.state_topics.ravel(), tables.state_topics.sum(1), model.num_topics
        if prior == "beta":
            totals = tables.topic_totals[0, : model.num_topics].astype(np.int64)
            return tables.word_topics.ravel(), totals, self.corpus.num_words
        return self.transitions.ravel(), self.transitions.sum(2).ravel(), model.num_states

    def states(self) -> NDArray[np.int32]:
        return self.s.copy()

    def topics(self) -> NDArray[np.int32]:
        return self.configuration().z.astype(np.int32)

    def priors(self) -> Priors:
        return self._priors

    def counts(self) -> Counts:
        topics = self.model.num_topics
        return Counts(
            self.transitions.copy(),
            self.tables.state_topics[:, :topics].copy(),
            self.tables.word_topics[:, :topics].copy().T,
        )

    def _set_states(self, s: NDArray[Any], priors: Priors) -> None:
        model, corpus = self.model, self.corpus
        self.s = _checked("s", s, corpus.num_documents, model.num_states).astype(np.int32)
        self.transitions = count_transitions(corpus, self.s, model.num_states)
        self._priors = model.with_fixed_priors(priors)
        if not all(0 < prior < math.inf for prior in self._priors):
            raise InputError(f"A chain needs positive priors, not {self._priors}.")
        regroup(self.text, self.s, self.groups)

    def _scattered(self) -> Configuration:
        generator, corpus = spawn_generator(self.stream), self.corpus
        return Configuration(
            generator.integers(self.model.num_states, size=corpus.num_documents, dtype=np.int32),
            generator.integers(self.model.num_topics, size=corpus.num_tokens, dtype=np.uint16),
            STARTING_PRIORS,
        )


def _checked(name: str, values: NDArray[Any], length: int, size: int) -> NDArray[Any]:
    """Compiled loops do not check bounds, and these values come from a user or a file."""
    values = np.asarray(values)
    if values.shape != (length,) or (length and not 0 <= values.min() <= values.max() < size):
        raise InputError(f"{name} must hold {length:,} values from 0 to {size - 1}.")
    return values
