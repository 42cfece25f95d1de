"""Subjects from nothing, before there are states.

States and subjects compete for the same words, and whichever forms first keeps them.
"""

import numpy as np

from sttm.model.corpus import Corpus
from sttm.model.numerics.variates import spawn_generator

from ..blocked.subject_draw import pass_over_subjects
from ..chain import Configuration
from ..counted.chain import CountedChain
from ..counted.subjects import NO_SUBJECT, recount_subjects

# Passes over the tokens, and the share of them that subjects are expected to take meanwhile.
SUBJECT_PASSES, SUBJECT_SHARE = 40, 0.5


def start_subjects(trial: CountedChain) -> None:
    """Fit a topic model of whole sequences, in which one background stands in for all states."""
    if (subjects := trial.subjects) is None:
        return
    corpus, generator = trial.corpus, spawn_generator(trial.stream)
    labels = generator.integers(subjects.num_subjects, size=corpus.num_tokens)
    subjects.y[:] = np.where(generator.random(len(labels)) < SUBJECT_SHARE, labels, NO_SUBJECT)
    one_state, channels = np.zeros_like(trial.s), corpus.word_channels
    recount_subjects(trial.tokens, one_state, subjects)
    for _ in range(SUBJECT_PASSES):
        counts = corpus.word_counts + 0.01 - subjects.word_subjects.sum(axis=1)
        background = (1 - SUBJECT_SHARE) * counts / np.bincount(channels, counts)[channels]
        given = trial.tokens, one_state, background[:, None].copy(), np.full((1, 1), SUBJECT_SHARE)
        pass_over_subjects(*given, subjects, *trial.subject_priors(), trial.stream)
    trial.move_to(Configuration(trial.s, trial.model.num_topics + subjects.y, trial.priors()))


def left_to_states(trial: CountedChain) -> Corpus:
    """The corpus without the tokens that subjects have."""
    return (
        trial.corpus if trial.subjects is None else trial.corpus.keep_tokens(trial.subjects.y < 0)
    )
