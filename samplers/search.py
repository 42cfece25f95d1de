"""The warm-up's search for the best mode. It does not leave the posterior invariant, and need not.

Gibbs sweeps cannot undo two true states sharing a label while another is split in two, and the same
goes for topics. Starting with spare labels and merging down avoids most such traps. Crossing two
solutions, by starting from their overlaps, keeps the best states of each.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.counts import tabulate
from sttm.samplers.blocked_chain import BlockedChain
from sttm.samplers.chain import Configuration
from sttm.samplers.groups import recount
from sttm.samplers.merging import Merges, split_labels
from sttm.samplers.sketch import Sketch, States
from sttm.samplers.tables import TopicTables
from sttm.samplers.topic_pass import update_topics
from sttm.samplers.variates import spawn_generator

# A round works on a sample of sequences, just large enough to give each state both of these.
DOCUMENTS_PER_STATE, TOKENS_PER_STATE = 300, 6000
MOST_SPARE_STATES = 40
# Sweeps of the sketch: from a fresh start, after crossing, and after each batch of merges.
FRESH_SWEEPS, CROSSED_SWEEPS, MERGED_SWEEPS = 20, 8, 2
# Passes over z: in the first round, from a fresh start, and after each batch of merges.
FIRST_PASSES, FRESH_PASSES, MERGED_PASSES = 20, 180, 25
# Sweeps that a rival gets to adapt, and sweeps over which its likelihood is averaged.
ADAPTING_SWEEPS, SCORED_SWEEPS = 10, 10


def run_round(chain: BlockedChain, number: int) -> None:
    """Give the chain a first solution, or move it to a rival that fits better."""
    trial = _on_sample(chain)
    if number == 0:
        trial.move_to(trial.configuration()._replace(s=_fresh_states(trial)))
        for _ in range(FIRST_PASSES):
            trial.update_topics()
        chain.draw_block(trial)
        return
    incumbent = best = _score(trial)
    for change in (
        (_cross_states,)
        if number % 2 == 0
        else (
            _cross_states,
            _restart_topics,
        )
    ):
        before = trial.configuration()
        change(trial)
        if (score := _score(trial)) > best:
            best = score
        else:
            trial.move_to(before)
    if best != incumbent:
        chain.draw_block(trial)


def _on_sample(chain: BlockedChain) -> BlockedChain:
    """A copy of the chain on some of its sequences."""
    corpus, states = chain.corpus, chain.model.num_states
    order = spawn_generator(chain.stream).permutation(corpus.num_sequences)
    tokens = np.diff(corpus.document_offsets[corpus.sequence_offsets])
    last = max(
        np.searchsorted(corpus.sequence_lengths[order].cumsum(), DOCUMENTS_PER_STATE * states),
        np.searchsorted(tokens[order].cumsum(), TOKENS_PER_STATE * states),
    )
    chosen = np.zeros(corpus.num_sequences, np.bool_)
    chosen[order[: last + 1]] = True
    s, z, priors = chain.configuration()
    trial = BlockedChain(chain.model, corpus.select(chosen), chain.stream)
    trial.move_to(
        Configuration(s[chosen[corpus.document_sequences]], z[np.repeat(chosen, tokens)], priors)
    )
    return trial


def _score(trial: BlockedChain) -> float:
    """The mean likelihood with s and z summed out. The log joint would favour tidy z instead."""
    likelihoods = []
    for _ in range(ADAPTING_SWEEPS + SCORED_SWEEPS):
        trial.sweep()
        likelihoods.append(trial.log_likelihood)
    return float(np.mean(likelihoods[ADAPTING_SWEEPS:]))


def _spare_states(trial: BlockedChain) -> int:
    return min(2 * trial.model.num_states, MOST_SPARE_STATES)


def _merge_down(trial: BlockedChain, s: NDArray[Any], sweeps: int) -> States:
    states = trial.model.num_states
    sketch = Sketch(trial.corpus, s, states + _spare_states(trial), trial.stream)
    sketch.settle(sweeps)
    sketch.shrink(states, MERGED_SWEEPS)
    return sketch.s


def _fresh_states(trial: BlockedChain) -> States:
    labels = trial.model.num_states + _spare_states(trial)
    return _merge_down(
        trial, spawn_generator(trial.stream).integers(labels, size=len(trial.s)), FRESH_SWEEPS
    )


def _cross_states(trial: BlockedChain) -> None:
    """Split the states where a fresh solution does, and merge back down. Tokens keep their z."""
    pair = trial.s, _fresh_states(trial)
    labels = split_labels(tabulate(pair, (trial.model.num_states,) * 2), _spare_states(trial))
    trial.move_to(
        trial.configuration()._replace(s=_merge_down(trial, labels[pair], CROSSED_SWEEPS))
    )


def _restart_topics(trial: BlockedChain) -> None:
    """Hold the states, scatter z over more topics than there are, and merge down."""
    groups, priors, topics = trial.groups, trial.priors(), trial.model.num_topics
    size, passes = topics + topics // 3 + 3, FRESH_PASSES
    groups.topics[:] = spawn_generator(trial.stream).integers(size, size=len(groups.topics))
    while size > topics:
        wider = TopicTables.empty(trial.model.num_states, size, trial.corpus.num_words)
        recount(groups, wider)
        for _ in range(passes):
            update_topics(groups, wider, priors, trial.stream)
        merges = Merges(size)
        merges.pool_rows(wider.word_topics[:, :size], priors.beta)
        merges.pool_cells(wider.state_topics[:, :size], priors.alpha)
        labels = merges.choose(topics)
        groups.topics[:] = labels[groups.topics]
        size, passes = int(labels.max()) + 1, MERGED_PASSES
    recount(groups, trial.tables)
    for _ in range(MERGED_PASSES):
        trial.update_topics()
