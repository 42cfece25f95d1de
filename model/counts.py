"""The count tables, which are all that the parameters see of s, z and w."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .corpus import Corpus
from .parameters import Parameters, Priors
from .parts.part import Arrays, Cells, CountTable, Part
from .parts.text import STATE_TOPICS, TOPIC_WORDS, TextPart
from .parts.transitions import TRANSITIONS, TransitionPart

PLAIN_TABLES = (TRANSITIONS, STATE_TOPICS, TOPIC_WORDS)


class Counts(NamedTuple):
    """NSS, NSZ and NZW of the derivation, in the order and shapes of `Parameters`."""

    transitions: NDArray[np.int32]  # (C, S + 1, S)
    state_topics: NDArray[np.int32]  # (S, K)
    topic_words: NDArray[np.int32]  # (K, V)

    def with_priors(self, priors: Priors) -> list[tuple[NDArray[np.int32], float]]:
        """Each table beside its own concentration."""
        return [(getattr(self, table.name), getattr(priors, table.prior)) for table in PLAIN_TABLES]

    def posterior_mean(self, priors: Priors) -> Parameters:
        """E[pi, theta, phi | s, z, w]."""
        return Parameters(**mean_parameters(PLAIN_TABLES, self._asdict(), priors._asdict()))

    def draw_log_parameters(self, priors: Priors, generator: Generator) -> Parameters:
        """The logs of one draw of pi, theta and phi given the counts."""
        pairs = self.with_priors(priors)
        return Parameters(*(log_dirichlet(table + prior, generator) for table, prior in pairs))

    def log_joint(self, priors: Priors) -> float:
        """log p(s, z, w | priors), with the parameters integrated out."""
        return log_joint(PLAIN_TABLES, self._asdict(), priors._asdict())


def log_joint(tables: Iterable[CountTable], counts: Arrays, priors: Mapping[str, float]) -> float:
    """The log probability of all that these tables count, with their parameters integrated out."""
    from .numerics.dirichlet import log_evidence, tally  # Only this needs Numba.

    return sum(log_evidence(tally(counts[table.name]), priors[table.prior]) for table in tables)


def mean_parameters(
    tables: Iterable[CountTable], counts: Arrays, priors: Mapping[str, Any]
) -> Arrays:
    """The posterior mean of each table's parameter, given its counts."""
    return {
        table.parameter: normalised(counts[table.name] + priors[table.prior]) for table in tables
    }


def draw_parameters(
    tables: Iterable[CountTable], counts: Arrays, priors: Mapping[str, Any], generator: Generator
) -> Arrays:
    """One draw of each table's parameter, given its counts."""
    return {
        table.parameter: np.exp(log_dirichlet(counts[table.name] + priors[table.prior], generator))
        for table in tables
    }


def count_parts(
    parts: Iterable[Part], sizes: Mapping[str, int], corpus: Corpus, s: Any, z: Any = None
) -> Arrays:
    """Fill the tables of these parts, by name."""
    return {
        table.name: tabulate(cells, table.shape(sizes))
        for part in parts
        for table, cells in zip(part.tables, part.cells(corpus, s, z), strict=True)
    }


def count(corpus: Corpus, s: NDArray[Any], z: NDArray[Any], states: int, topics: int) -> Counts:
    """Tabulate a configuration of `states` states and `topics` topics."""
    chain, text = TransitionPart(states), TextPart(topics)
    sizes = chain.sizes(corpus) | text.sizes(corpus)
    return Counts(**count_parts((chain, text), sizes, corpus, s, z))


def count_transitions(corpus: Corpus, s: NDArray[Any], states: int) -> NDArray[np.int32]:
    """(C, S + 1, S) transitions by context, previous state (S for the start) and next state."""
    part = TransitionPart(states)
    return tabulate(part.cells(corpus, s)[0], TRANSITIONS.shape(part.sizes(corpus)))


def tabulate(indices: Cells, shape: tuple[int, ...]) -> NDArray[np.int32]:
    """How often each cell of a table of this shape is indexed."""
    cells = np.ravel_multi_index(indices, shape)
    return np.bincount(cells, minlength=math.prod(shape)).reshape(shape).astype(np.int32)


def normalised(table: NDArray[Any]) -> NDArray[np.float64]:
    return table / table.sum(axis=-1, keepdims=True)


def log_dirichlet(concentration: NDArray[Any], generator: Generator) -> NDArray[Any]:
    """The log of a Dirichlet draw for each row. At 0.001, half of a plain draw underflows to 0."""
    # Gamma(a) has the distribution of Gamma(a + 1) * Uniform^(1 / a).
    logs = np.log(generator.standard_gamma(concentration + 1))
    logs -= generator.standard_exponential(concentration.shape) / concentration
    logs -= logs.max(axis=-1, keepdims=True)
    return logs - np.log(np.exp(logs).sum(axis=-1, keepdims=True))
