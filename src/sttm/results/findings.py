"""Measure how far what the tables say repeats, for the verdict."""

from dataclasses import replace

import numpy as np

from sttm.model.counts import normalised
from sttm.model.parts.part import CountTable
from sttm.validation.agreement.states import cosines, sequence_loyalty, topic_agreement
from sttm.validation.convergence.layers import Findings, Topics

from .chains import AlignedChain, AlignedTopics, Floats
from .posterior import TOPIC_DRAWS, Posterior
from .wording import Wording

_WORDS_COMPARED = 10


def findings(posterior: Posterior) -> Findings:
    pool, leader = posterior.pool, posterior.leader
    documents, own = posterior.transitions.sum(axis=(0, 1)), pool.watched_in(pool.members)
    unknown = np.full(len(documents), np.nan)
    found = [cosines(own, pool.watched_in([chain])).max(axis=1) for chain in posterior.chains]
    halves, model, subjects = _halves(posterior), posterior.model, posterior.model.subjects
    topics = [
        _topics(posterior, x, *text.tables)
        for x, text in zip(posterior.topics, model.texts, strict=True)
    ]
    return Findings(
        num_asked=posterior.model.num_states,
        shares=normalised(documents),
        support=pool.support,
        state_agreement=np.min(found, axis=0) if len(found) > 1 else unknown,
        step_gaps=_step_gaps(halves, len(documents)) if halves else unknown,
        words_shared=_words_shared(halves, posterior.wording) if halves else unknown,
        level_gaps=_level_gaps(halves, len(documents)) if halves and model.observations else None,
        topics=Topics(*map(np.concatenate, zip(*topics, strict=True))),
        subjects=_topics(posterior, posterior.subjects, subjects.mixtures, *subjects.words)
        if subjects
        else None,
        sequence_loyalty=_loyalty(posterior),
        summary_chains=pool.chains or tuple(sorted(range(len(found)), key=lambda n: n != leader)),
        is_blank=pool.is_blank or len(documents) == 1 < posterior.model.num_states,
        of_short_runs=not pool.chains,
        has_transitions=bool(posterior.transitions[:, :-1].any()),
    )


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
        rows = np.array_split(np.arange(len(runs.labels)), 2)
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
