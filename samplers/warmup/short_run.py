"""A whole run, made as cheap as it can be, for a pool of hundreds.

One such run is a poor fit. But it shares nothing with any other, so what most of them have in
common comes from the data.
"""

from dataclasses import replace

import numpy as np

from sttm.model.numerics.variates import spawn_generator

from ..blocked.block_draw import draw_block
from ..collapsed.topic_pass import update_topics
from ..counted.chain import CountedChain
from ..counted.kernel import CountedKernel
from ..counted.prior_update import update_priors
from .search import on_sample, start_from_states
from .state_search import spare_states
from .subject_start import left_to_states, start_subjects
from .topic_free import States, TopicFreeModel

# Topic-free sweeps from random states, and the share of the states that a batch merges away.
SCATTERED_SWEEPS, MERGED_SHARE = 12, 0.2
# Passes over z with the states held, and then as many exact sweeps.
EXACT_SWEEPS = 6
# With more parts than text: the topic-free sweeps, and the doubt in a rare word.
DAMPED_SWEEPS, DOUBT = 30, 5.0
# The words of a longer document are far from independent, and would outweigh its neighbours.
SHORT_DOCUMENT = 10
SUBJECT_DOUBT = 0.0


def run_afresh(chain: CountedChain) -> None:
    """Forget where the chain is, and end where a new short run ends."""
    chain.reset_priors()
    trial, states = on_sample(chain), chain.model.num_states
    start_subjects(trial)
    size = states + spare_states(states)
    scattered = spawn_generator(chain.stream).integers(size, size=trial.corpus.num_documents)
    if trial.model.is_plain:
        model = TopicFreeModel(trial.corpus, scattered, size, chain.stream)
        model.settle(SCATTERED_SWEEPS)
    else:
        model = _damped(trial, scattered, size)
        model.settle(DAMPED_SWEEPS)
    model.shrink(states, MERGED_SHARE)
    start_from_states(trial, model.usual_states(1), EXACT_SWEEPS)
    for sweep in range(EXACT_SWEEPS):
        draw_block(chain, chain if sweep else trial)
        update_topics(chain)
        update_priors(chain)


def _damped(trial: CountedChain, s: States, size: int) -> TopicFreeModel:
    """A start that looks for roles, which show in common words, and not for subjects."""
    corpus = left_to_states(trial)
    # States could follow position with no help from the text, and would never leave it.
    others = tuple(each for each in corpus.observations if each.name != "position")
    model = TopicFreeModel(replace(corpus, observations=others), s, size, trial.stream)
    length = trial.corpus.num_tokens / max(np.count_nonzero(trial.corpus.document_lengths), 1)
    shared = np.clip(length / SHORT_DOCUMENT - 1, 0, 1) / trial.model.num_states
    model.favour_common_words(SUBJECT_DOUBT if trial.subjects else DOUBT, shared)
    return model


class ShortRuns(CountedKernel):
    """A "chain" in which each sweep is a new short run, so that its draws are independent."""

    moves = (run_afresh,)
    takes_all_parts = True
