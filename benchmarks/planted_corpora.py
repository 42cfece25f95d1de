"""Corpora drawn from the model, and a test of whether a chain found what was planted in them."""

import numpy as np

from sttm import STTM, defaults, simulate
from sttm.model.counts import tabulate
from sttm.samplers import BlockedGibbs
from sttm.samplers.chain import Configuration
from sttm.validation.agreement import adjusted_rand_index

SEQUENCES, SEQUENCE_LENGTH = 250, 16


def planted(seed):
    """A model with learned priors, and a simulation with its numbers of states and topics."""
    generator = np.random.default_rng(seed)
    states, topics = int(generator.integers(8, 13)), int(generator.integers(5, 21))
    return drawn(states, topics, 1000, generator)


def planted_topics(seed):
    """The same with K from S to 2S, where the states' words say least about the topics."""
    generator = np.random.default_rng(seed)
    states = int(generator.integers(5, 13))
    topics = int(generator.integers(states, 2 * states + 1))
    return drawn(states, topics, int(generator.choice([400, 1000])), generator)


def drawn(states, topics, words, generator):
    simulation = simulate(
        STTM(states, topics, alpha=0.3, beta=0.05, gamma=0.3),
        num_words=words,
        num_sequences=SEQUENCES,
        sequence_length=SEQUENCE_LENGTH,
        document_length=generator.poisson(10, SEQUENCES * SEQUENCE_LENGTH),
        seed=generator,
    )
    return STTM(states, topics), simulation


def reached(fit, simulation):
    """For each chain, whether it is in the mode of a chain that starts from the truth.

    It is if its usual states match the planted ones to within 0.02 of that chain's adjusted Rand
    index, and its mean log joint is no more than 3 of that chain's standard deviations lower.
    """
    start = Configuration(simulation.s, simulation.z, simulation.priors)
    chain = BlockedGibbs(fit.model).start(fit.corpus, 0, 0, start)
    levels, states = [], []
    for sweep in range(defaults.NUM_WARMUP + 2 * defaults.NUM_SAMPLES):
        chain.sweep()
        if sweep >= defaults.NUM_WARMUP:
            levels.append(chain.log_joint())
            states.append(chain.states())
    documents = np.tile(np.arange(fit.corpus.num_documents), len(states))
    shape = fit.corpus.num_documents, fit.model.num_states
    usual = tabulate((documents, np.concatenate(states)), shape).argmax(axis=1)
    least_index = adjusted_rand_index(usual, simulation.s) - 0.02
    least_level = np.mean(levels) - 3 * np.std(levels)
    return [
        bool(level >= least_level)
        and adjusted_rand_index(fit.modal_states(number), simulation.s) >= least_index
        for number, level in enumerate(fit.posterior.scalars["log_joint"].mean(axis=1))
    ]
