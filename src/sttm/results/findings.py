"""Measure how far what the tables say repeats, for the verdict."""

import numpy as np

from sttm.model.counts import normalised
from sttm.validation.agreement.states import cosines, topic_agreement
from sttm.validation.convergence.layers import Findings

from .chains import AlignedChain, Floats
from .posterior import TOPIC_DRAWS, Posterior
from .ranking import distinctive

_WORDS_COMPARED = 10


def findings(posterior: Posterior) -> Findings:
    pool, leader = posterior.pool, posterior.leader
    documents, own = posterior.transitions.sum(axis=(0, 1)), pool.watched_in(pool.members)
    unknown = np.full(len(documents), np.nan)
    found = [cosines(own, pool.watched_in([chain])).max(axis=1) for chain in posterior.chains]
    halves = _halves(posterior)
    return Findings(
        num_asked=posterior.model.num_states,
        shares=normalised(documents),
        support=pool.support,
        state_agreement=np.min(found, axis=0) if len(found) > 1 else unknown,
        step_gaps=_step_gaps(halves, len(documents)) if halves else unknown,
        words_shared=_words_shared(halves, posterior.state_tokens) if halves else unknown,
        topic_agreement=_topic_agreement(posterior),
        topic_shares=posterior.topics.shares,
        summary_chains=pool.chains or tuple(sorted(range(len(found)), key=lambda n: n != leader)),
        is_blank=pool.is_blank or len(documents) == 1 < posterior.model.num_states,
        of_short_runs=not pool.chains,
        has_transitions=bool(posterior.transitions[:, :-1].any()),
    )


def _topic_agreement(posterior: Posterior) -> Floats:
    """With the other chains, and with the leader's own draws.

    Topics that wander freely have the same blurred means in every chain, and only a draw shows it.
    """
    mean, leader = posterior.topics.topic_words, posterior.stored[posterior.leader]
    others = [c.topics(TOPIC_DRAWS // 4).topic_words for c in posterior.stored if c is not leader]
    draws = (leader.topic_words(row).toarray() for row in posterior.topics.rows[::8])
    own = np.mean([topic_agreement(mean, [draw]) for draw in draws], axis=0)
    return np.minimum(topic_agreement(mean, others), own)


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


def _words_shared(halves: list[list[AlignedChain]], tokens: Floats) -> Floats:
    def listed(half: list[AlignedChain]) -> list[set[int]]:
        rows = np.mean([chain.means["emissions"][: len(tokens)] for chain in half], axis=0)
        lifts = rows / np.average(rows, axis=0, weights=tokens + 1e-9)
        return [set(distinctive(*pair, _WORDS_COMPARED)) for pair in zip(rows, lifts, strict=True)]

    pairs = zip(*map(listed, halves), strict=True)
    return np.array([2 * len(one & other) / (len(one) + len(other)) for one, other in pairs])
