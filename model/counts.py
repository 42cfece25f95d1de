"""The count tables, which are all that the parameters see of s, z and w."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from sttm.model.corpus import Corpus
from sttm.model.parameters import Parameters, Priors


class Counts(NamedTuple):
    """NSS, NSZ and NZW of the derivation, in the order and shapes of `Parameters`."""

    transitions: NDArray[np.int32]  # (C, S + 1, S)
    state_topics: NDArray[np.int32]  # (S, K)
    topic_words: NDArray[np.int32]  # (K, V)

    def with_priors(self, priors: Priors) -> list[tuple[NDArray[np.int32], float]]:
        """Each table beside its own concentration."""
        return list(zip(self, (priors.gamma, priors.alpha, priors.beta), strict=True))

    def posterior_mean(self, priors: Priors) -> Parameters:
        """E[pi, theta, phi | s, z, w]."""
        tables = [table + prior for table, prior in self.with_priors(priors)]
        return Parameters(*(table / table.sum(axis=-1, keepdims=True) for table in tables))

    def draw_log_parameters(self, priors: Priors, generator: np.random.Generator) -> Parameters:
        """The logs of one draw of pi, theta and phi given the counts."""
        return Parameters(
            *(log_dirichlet(table + prior, generator) for table, prior in self.with_priors(priors))
        )

    def log_joint(self, priors: Priors) -> float:
        """log p(s, z, w | priors), with the parameters integrated out."""
        return sum(_log_evidence(table, prior) for table, prior in self.with_priors(priors))


def count(corpus: Corpus, s: NDArray[Any], z: NDArray[Any], states: int, topics: int) -> Counts:
    """Tabulate a configuration of `states` states and `topics` topics."""
    return Counts(
        count_transitions(corpus, s, states),
        tabulate((s[corpus.token_documents], z), (states, topics)),
        tabulate((z, corpus.words), (topics, corpus.num_words)),
    )


def count_transitions(corpus: Corpus, s: NDArray[Any], states: int) -> NDArray[np.int32]:
    """(C, S + 1, S) transitions by context, previous state (S for the start) and next state."""
    previous = np.where(corpus.is_first, states, np.roll(s, 1).astype(np.int32))
    return tabulate((corpus.contexts, previous, s), (corpus.num_contexts, states + 1, states))


def tabulate(indices: tuple[NDArray[Any], ...], shape: tuple[int, ...]) -> NDArray[np.int32]:
    """How often each cell of a table of this shape is indexed."""
    cells = np.ravel_multi_index(indices, shape)
    return np.bincount(cells, minlength=int(np.prod(shape))).reshape(shape).astype(np.int32)


def log_dirichlet(concentration: NDArray[Any], generator: np.random.Generator) -> NDArray[Any]:
    """The log of a Dirichlet draw for each row. At 0.001, half of a plain draw underflows to 0."""
    # Gamma(a) has the distribution of Gamma(a + 1) * Uniform^(1 / a).
    logs = np.log(generator.standard_gamma(concentration + 1))
    logs -= generator.standard_exponential(concentration.shape) / concentration
    logs -= logs.max(axis=-1, keepdims=True)
    return logs - np.log(np.exp(logs).sum(axis=-1, keepdims=True))


def _log_evidence(table: NDArray[np.int32], prior: float) -> float:
    cells, row_prior = table[table > 0], prior * table.shape[-1]
    return float(
        (gammaln(cells + prior) - gammaln(prior)).sum()
        - (gammaln(table.sum(axis=-1) + row_prior) - gammaln(row_prior)).sum()
    )
