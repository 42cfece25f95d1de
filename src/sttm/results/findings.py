"""Measure how far what the tables say repeats, for the verdict."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from sttm.model.counts import normalised, tabulate
from sttm.model.hmm import backward
from sttm.model.parts.part import CountTable
from sttm.validation.agreement.blank import groups_differ
from sttm.validation.agreement.states import cosines, sequence_loyalty, topic_agreement
from sttm.validation.convergence.layers import Findings, Mask, Topics

from ..reading.form import observed_position, observed_words, without_observations
from .chains import AlignedChain, AlignedTopics, Floats
from .posterior import TOPIC_DRAWS, Posterior
from .wording import Wording

_WORDS_COMPARED = 10
_LEAST_CORRELATION = 0.5


def findings(posterior: Posterior) -> Findings:
    pool, leader = posterior.pool, posterior.leader
    model, subjects, chains = posterior.model, posterior.model.subjects, posterior.chains
    topics = [
        _topics(posterior, x, *text.tables)
        for x, text in zip(posterior.topics, model.texts, strict=True)
    ]
    wordless = set(range(len(model.observations))) - set(observed_words(posterior.corpus))
    return Findings(
        num_asked=posterior.model.num_states,
        **_of_each_state(posterior, chains),
        topics=Topics(*map(np.concatenate, zip(*topics, strict=True))),
        subjects=_topics(posterior, posterior.subjects, subjects.mixtures, *subjects.words)
        if subjects
        else None,
        sequence_loyalty=_loyalty(posterior),
        of_position=_made_by(posterior, observed_position(posterior.corpus)),
        of_observations=_made_by(posterior, wordless),
        summary_chains=pool.chains or tuple(sorted(range(len(chains)), key=lambda n: n != leader)),
        is_blank=pool.is_blank or posterior.num_states == 1 < posterior.model.num_states,
        of_short_runs=not pool.chains,
        has_transitions=bool(posterior.transitions[:, :-1].any()),
    )


def merged_findings(posterior: Posterior, fitted: Findings) -> Findings:
    """Unions are measured afresh. A state that stands alone keeps what was found of it."""
    chains = [posterior.numbered_like_the_pool(n) for n in range(len(posterior.chains))]
    found = _of_each_state(posterior, chains)
    _, first, widths = np.unique(posterior.unions, return_index=True, return_counts=True)
    for name in ("support", "state_agreement", "words_shared"):
        found[name] = np.where(widths > 1, found[name], getattr(fitted, name)[first])
    for name in ("of_position", "of_observations"):
        found[name] = posterior.summed(getattr(fitted, name)) > 0
    return fitted._replace(**found)


def _of_each_state(posterior: Posterior, chains: list[AlignedChain]) -> dict[str, Any]:
    pool, size, halves = posterior.pool, posterior.num_states, _halves(posterior)
    own, unknown = pool.watched_in(pool.members), np.full(size, np.nan)
    found = [cosines(own, pool.watched_in([chain])).max(axis=1) for chain in chains]
    is_observed = halves and posterior.model.observations
    return {
        "shares": normalised(posterior.transitions.sum(axis=(0, 1))),
        "support": pool.support,
        "state_agreement": np.min(found, axis=0) if len(found) > 1 else unknown,
        "step_gaps": _step_gaps(halves, size) if halves else unknown,
        "words_shared": _words_shared(halves, posterior.wording) if halves else unknown,
        "level_gaps": _level_gaps(halves, size) if is_observed else None,
    }


def _made_by(posterior: Posterior, numbers: set[int]) -> Mask:
    """(S,) the states that these observations give alone, if nothing else varies with those.

    The fitted states cannot be tested, since they were chosen to fit the words.
    """
    corpus, size = posterior.corpus, posterior.num_states
    if not numbers:
        return np.zeros(size, bool)
    others = [n for n in range(len(corpus.observations)) if n not in numbers]
    alone = without_observations(corpus.keep_tokens(np.zeros(corpus.num_tokens, bool)), others)
    hmm = posterior.hmm(alone, posterior.means | posterior.subject_means)
    filled = corpus.filled_documents
    groups = backward.probabilities(hmm).argmax(axis=1)[filled]
    both = tabulate((groups, posterior.pooled[0].usual[filled]), (size, size)) / len(filled)
    one, other = both.sum(axis=1), both.sum(axis=0)
    spread = np.sqrt(np.maximum(one * (1 - one) * other * (1 - other), 1e-18))
    made = (both.diagonal() - one * other) / spread >= _LEAST_CORRELATION
    if not made.any():
        return made
    rest = [(corpus.token_documents, corpus.words), *(corpus.observations[n][2:] for n in others)]
    counts = [
        sparse.csr_array((np.ones(len(x)), (d, x)), (corpus.num_documents, x.max(initial=0) + 1))
        for d, x in rest
    ]
    sequences = corpus.document_sequences[filled]
    return made & (not groups_differ(sparse.hstack(counts, "csr")[filled], groups, sequences))


def _loyalty(posterior: Posterior) -> float:
    """The tables' or the chains', since short runs may stop before states take sequences over."""
    filled = posterior.corpus.filled_documents
    sequences = posterior.corpus.document_sequences[filled]
    pooled, *chains = (
        sequence_loyalty(chain.usual[filled], sequences)
        for chain in (posterior.pooled[0], *posterior.chains)
    )
    return max(pooled, float(np.median(chains))) if posterior.num_states > 1 else 0.0


def _topics(
    posterior: Posterior, found: AlignedTopics, mixtures: CountTable, *words: CountTable
) -> Topics:
    """Their agreement with the other chains, and with the leader's own draws.

    Topics that wander freely have the same blurred means in every chain, and only a draw shows it.
    """
    mean, leader = found.topic_words, posterior.stored[posterior.leader]
    chains = [chain for chain in posterior.stored if chain is not leader]
    others = [chain.topics(TOPIC_DRAWS // 4, mixtures, *words).topic_words for chain in chains]
    draws = (leader.words(row, *words).toarray() for row in found.rows[::8])
    own = np.mean([topic_agreement(mean, [draw]) for draw in draws], axis=0)
    return Topics(np.minimum(topic_agreement(mean, others), own), found.shares >= 0.1 / len(mean))


def _halves(posterior: Posterior) -> list[list[AlignedChain]]:
    """All runs in two halves, in the pool's numbers, or none if there is only one run."""
    if not posterior.pool.chains:
        (runs,) = posterior.pooled
        middle = (len(runs.labels) + 1) // 2
        rows = slice(middle), slice(middle, None)  # These copy nothing.
        return [[AlignedChain(runs.stored.only(x), runs.labels[x], runs.num_states)] for x in rows]
    chains = [posterior.numbered_like_the_pool(n) for n in range(len(posterior.chains))]
    return [chains[::2], chains[1::2]] if len(chains) > 1 else []


def _step_gaps(halves: list[list[AlignedChain]], size: int) -> Floats:
    def steps(chain: AlignedChain) -> Floats:
        counts = chain.counts["transitions"].sum(axis=(0, 1))[:-1]
        return normalised(counts + 1e-9)[:size, :size]

    first, second = (np.mean(list(map(steps, half)), axis=0) for half in halves)
    return np.abs(first - second).max(axis=1)


def _level_gaps(halves: list[list[AlignedChain]], size: int) -> Floats:
    gaps = []
    for part in halves[0][0].stored.model.observations:
        name = part.table.parameter
        first, second = (np.mean([c.means[name][:size] for c in half], axis=0) for half in halves)
        gaps.append(np.abs(first - second).max(axis=1))
    return np.max(gaps, axis=0)


def _words_shared(halves: list[list[AlignedChain]], whole: Wording) -> Floats:
    def listed(half: list[AlignedChain]) -> list[set[int]]:
        each = [Wording.of_states([chain]).probabilities[: len(whole.tokens)] for chain in half]
        return list(map(set, replace(whole, probabilities=np.mean(each, 0)).best(_WORDS_COMPARED)))

    pairs = zip(*map(listed, halves), strict=True)
    return np.array([2 * len(one & other) / (len(one) + len(other)) for one, other in pairs])
