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
from sttm.model.parts.part import Arrays

from ..chain import STARTING_PRIORS, Configuration, Snapshot, TabledChain, checked
from .groups import Groups, Tokens, copy_topics, recount, regroup
from .topic_counts import TopicCounts

if TYPE_CHECKING:
    from sttm.model.declaration import STTM

# A move changes a chain in place, and leaves its counts true to its s and z.
Move = Callable[["CountedChain"], object]


class CountedChain(TabledChain):
    """A sweep applies each of `moves` in turn. z lives in `groups.topics`."""

    def __init__(
        self,
        model: "STTM",
        corpus: Corpus,
        moves: Sequence[Move],
        stream: Stream,
        num_warmup: int = 0,
    ) -> None:
        model.check(corpus)
        self.model, self.corpus, self.tokens = model, corpus, Tokens.of(corpus)
        self.moves, self.stream, self.iteration, self.num_warmup = moves, stream, 0, num_warmup
        self.groups = Groups.empty(corpus.num_tokens, corpus.num_words, model.num_states)
        self.topic_counts = TopicCounts.empty(model.num_states, model.num_topics, corpus.num_words)
        self.concentrations = dict.fromkeys(model.prior_names, math.exp(HYPERPRIOR_LOCATION))
        self.scratch: Any = None  # Room that a move keeps between sweeps.

    def sweep(self) -> None:
        for move in self.moves:
            move(self)
        self.iteration += 1

    def states(self) -> NDArray[np.int32]:
        return self.s.copy()

    def topics(self) -> NDArray[np.int32]:
        return self.configuration().z.astype(np.int32)

    def tables(self) -> Arrays:
        topics = self.model.num_topics
        return self.added_counts | {
            "transitions": self.transitions,
            "state_topics": self.topic_counts.state_topics[:, :topics],
            "topic_words": self.topic_counts.word_topics[:, :topics].T,
        }

    def configuration(self) -> Configuration:
        """Where the chain is, as `move_to` takes it."""
        z = np.empty(self.corpus.num_tokens, np.uint16)
        copy_topics(self.tokens, self.s, self.groups, z, False)
        return Configuration(self.states(), z, self.priors())

    def move_to(self, configuration: Configuration) -> None:
        """Put the chain at any s and z."""
        self._set_states(configuration.s, configuration.priors._asdict())
        copy_topics(self.tokens, self.s, self.groups, self._checked_topics(configuration.z), True)
        recount(self.groups, self.topic_counts)

    def scattered(self) -> Configuration:
        """Uniformly random s and z."""
        generator, corpus = spawn_generator(self.stream), self.corpus
        return Configuration(
            generator.integers(self.model.num_states, size=corpus.num_documents, dtype=np.int32),
            generator.integers(self.model.num_topics, size=corpus.num_tokens, dtype=np.uint16),
            STARTING_PRIORS,
        )

    def follow_states(self) -> None:
        """After a change of s, count the added parts again and regroup. The caller fills z."""
        model, corpus = self.model, self.corpus
        self.added_counts = count_parts(model.added_parts, model.sizes(corpus), corpus, self.s)
        regroup(self.tokens, self.s, self.groups)

    def snapshot(self) -> Snapshot:
        return {
            "stream": self.stream.copy(),
            "progress": np.array([self.iteration, self.num_warmup], np.int64),
            "priors": np.array(list(self.concentrations.values())),
            "s": self.s.copy(),
            "grouped_z": self.groups.topics.copy(),
        }

    def restore(self, snapshot: Snapshot) -> None:
        self.stream[:] = snapshot["stream"]
        self.iteration, self.num_warmup = snapshot["progress"].tolist()
        priors = zip(self.model.prior_names, snapshot["priors"], strict=True)
        self._set_states(snapshot["s"], dict(priors))
        self.groups.topics[:] = self._checked_topics(snapshot["grouped_z"])
        recount(self.groups, self.topic_counts)

    def _set_states(self, s: NDArray[Any], priors: Mapping[str, float]) -> None:
        model, corpus = self.model, self.corpus
        self.s = checked("s", s, corpus.num_documents, model.num_states).astype(np.int32)
        self.transitions = count_transitions(corpus, self.s, model.num_states)
        self.concentrations |= {name: float(x) for name, x in priors.items()} | model.fixed_priors
        if not all(0 < prior < math.inf for prior in self.concentrations.values()):
            raise InputError(f"A chain needs positive priors, not {self.concentrations}.")
        self.follow_states()

    def _checked_topics(self, z: NDArray[Any]) -> NDArray[np.uint16]:
        return checked("z", z, self.corpus.num_tokens, self.model.num_topics).astype(np.uint16)


def snapshot_dtype(model: "STTM", corpus: Corpus) -> np.dtype[np.void]:
    """A snapshot as one record."""
    return np.dtype(
        [
            ("stream", np.uint64, (1,)),
            ("progress", np.int64, (2,)),
            ("priors", np.float64, (len(model.prior_names),)),
            ("s", np.int32, (corpus.num_documents,)),
            ("grouped_z", np.uint16, (corpus.num_tokens,)),
        ]
    )
