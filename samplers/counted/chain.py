"""The state of a chain that works on count tables: s, z, their counts and the priors."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.counts import count_parts, count_transitions
from sttm.model.errors import InputError
from sttm.model.numerics.variates import Stream, spawn_generator
from sttm.model.parameters import HYPERPRIOR_LOCATION
from sttm.model.parts.observations import levels_of
from sttm.model.parts.part import Arrays, unnumbered

from ..chain import (
    STARTING_CONCENTRATIONS,
    STARTING_PRIORS,
    Configuration,
    Snapshot,
    TabledChain,
    checked,
)
from .channel import Channel
from .groups import Bag, Tokens, count_state_words, recount
from .subjects import NO_SUBJECT, Subjects, recount_subjects

if TYPE_CHECKING:
    from sttm.model.declaration import STTM

# A move changes a chain in place, and leaves its counts true to its s and z.
Move = Callable[["CountedChain"], object]


class CountedChain(TabledChain):
    """A sweep applies each of `moves` in turn. z lives in `channels`, and in `subjects`."""

    def __init__(
        self,
        model: STTM,
        corpus: Corpus,
        moves: Sequence[Move],
        stream: Stream,
        num_warmup: int = 0,
    ) -> None:
        self.model = model = model.on(corpus)
        self.corpus, self.tokens, states = corpus, Tokens.of(corpus), model.num_states
        self.moves, self.stream, self.iteration, self.num_warmup = moves, stream, 0, num_warmup
        self.channels = [Channel(text, corpus, states) for text in model.texts]
        self.levels = levels_of(corpus)
        self.level_states = np.zeros((self.levels.size, states), np.int32)
        self.subjects = (
            Subjects.empty(corpus, states, model.num_subjects) if model.subjects else None
        )
        self.reset_priors()
        self.scratch: Any = None  # Room that a move keeps between sweeps.

    def reset_priors(self) -> None:
        self.concentrations = dict.fromkeys(self.model.prior_names, math.exp(HYPERPRIOR_LOCATION))
        self._set_priors(STARTING_CONCENTRATIONS)

    def subject_priors(self) -> tuple[float, NDArray[np.float64]]:
        """kappa, and each channel's delta."""
        assert self.model.subjects
        deltas = [self.concentrations[table.prior] for table in self.model.subjects.words]
        return self.concentrations["kappa"], np.array(deltas)

    def sweep(self) -> None:
        for move in self.moves:
            move(self)
        self.iteration += 1

    def states(self) -> NDArray[np.int32]:
        return self.s.copy()

    def topics(self) -> NDArray[np.int32]:
        return self.configuration().z.astype(np.int32)

    def tables(self) -> Arrays:
        tables = self.added_counts | {"transitions": self.transitions}
        for channel in self.channels:
            tables |= channel.tables()
        for part, levels in zip(self.model.observations, self.levels.ranges, strict=True):
            tables[part.table.name] = self.level_states[levels].T
        if self.subjects and self.model.subjects:
            tables |= self.subjects.tables(self.model.subjects, self.corpus)
        return tables

    def configuration(self) -> Configuration:
        """Where the chain is, as `move_to` takes it."""
        topics, z = self.model.num_topics, np.zeros(self.corpus.num_tokens, np.uint16)
        if self.subjects:
            z[:] = topics + self.subjects.y
        for channel in self.channels:
            labels = z[channel.places]
            labels[labels < topics if self.subjects else ...] = channel.topics(self.s)
            z[channel.places] = labels
        return Configuration(self.states(), z, self.priors())

    def move_to(self, configuration: Configuration) -> None:
        """Put the chain at any s and z."""
        topics = self.model.num_topics
        z = self._checked_labels("z", configuration.z, topics + self.model.num_subjects)
        self._set_priors(configuration.priors._asdict())
        self._set_states(configuration.s, z.astype(np.int16) - topics)
        for channel in self.channels:
            labels = z[channel.places]
            channel.set_topics(self.s, labels[labels < topics] if self.subjects else labels)

    def scattered(self) -> Configuration:
        """Uniformly random s and z."""
        generator, corpus, model = spawn_generator(self.stream), self.corpus, self.model
        labels = model.num_topics + model.num_subjects
        return Configuration(
            generator.integers(model.num_states, size=corpus.num_documents, dtype=np.int32),
            generator.integers(labels, size=corpus.num_tokens, dtype=np.uint16),
            STARTING_PRIORS,
        )

    def follow_states(self) -> None:
        """After a change of s or y, count observations again and regroup. The caller fills z."""
        model, corpus, levels = self.model, self.corpus, self.levels
        self.added_counts = {}
        if model.added_parts:
            self.added_counts = count_parts(model.added_parts, model.sizes(corpus), corpus, self.s)
        if model.observations:
            values = Bag.of(levels.values, levels.documents)
            count_state_words(values, self.s, self.level_states.view(np.uint32))
        for channel in self.channels:
            channel.follow(self.s, self.subjects.y if self.subjects else None)

    def snapshot(self) -> Snapshot:
        return {
            "stream": self.stream.copy(),
            "progress": np.array([self.iteration, self.num_warmup], np.int64),
            "priors": np.array(list(self.concentrations.values())),
            "s": self.s.copy(),
            "grouped_z": np.concatenate([channel.groups.topics for channel in self.channels]),
        } | ({"y": self.subjects.y.copy()} if self.subjects else {})

    def restore(self, snapshot: Snapshot) -> None:
        self.stream[:] = snapshot["stream"]
        self.iteration, self.num_warmup = snapshot["progress"].tolist()
        self._set_priors(dict(zip(self.model.prior_names, snapshot["priors"], strict=True)))
        if self.subjects:
            self._checked_labels("y + 1", snapshot["y"] + 1, self.model.num_subjects + 1)
        self._set_states(snapshot["s"], snapshot.get("y"))
        z = self._checked_labels("z", snapshot["grouped_z"], self.model.num_topics)
        for channel in self.channels:
            channel.groups.topics[:], z = np.split(z, [len(channel.groups.topics)])
            recount(channel.groups, channel.counts)

    def _set_priors(self, priors: Mapping[str, float]) -> None:
        """A prior with no number stands for that of every channel or observation."""
        for name, value in self.concentrations.items():
            self.concentrations[name] = float(priors.get(name, priors.get(unnumbered(name), value)))
        self.concentrations |= self.model.fixed_priors
        if not all(0 < prior < math.inf for prior in self.concentrations.values()):
            raise InputError(f"A chain needs positive priors, not {self.concentrations}.")

    def _set_states(self, s: NDArray[Any], y: Any) -> None:
        model, corpus = self.model, self.corpus
        self.s = checked("s", s, corpus.num_documents, model.num_states).astype(np.int32)
        self.transitions = count_transitions(corpus, self.s, model.num_states)
        if self.subjects:
            self.subjects.y[:] = np.maximum(y, NO_SUBJECT)
            recount_subjects(self.tokens, self.s, self.subjects)
        self.follow_states()

    def _checked_labels(self, name: str, labels: NDArray[Any], size: int) -> NDArray[np.uint16]:
        return checked(name, labels, self.corpus.num_tokens, size).astype(np.uint16)


def snapshot_dtype(model: STTM, corpus: Corpus) -> np.dtype[np.void]:
    """A snapshot as one record."""
    return np.dtype(
        [
            ("stream", np.uint64, (1,)),
            ("progress", np.int64, (2,)),
            ("priors", np.float64, (len(model.on(corpus).prior_names),)),
            ("s", np.int32, (corpus.num_documents,)),
            ("grouped_z", np.uint16, (corpus.num_tokens,)),
            *([("y", np.int16, (corpus.num_tokens,))] if model.num_subjects else []),
        ]
    )
