"""How well the particle filter integrates out the subjects of a new sequence.

python -m benchmarks.new_sequences [CORPUS.csv.gz]...

Tiny sequences are compared with enumeration, and those of a real corpus with many more particles.
"""

import sys
from itertools import product

import numpy as np
from scipy.special import gammaln

import sttm
from benchmarks import protocol
from sttm.model import likelihood
from sttm.model.counts import mean_parameters
from sttm.samplers import BlockedGibbs

MODEL = sttm.STTM(3, 2, 0.5, 0.5, 0.5, num_subjects=3, eta=0.5, mu=2.0, kappa=0.1, delta=0.2)
PARTICLES, MANY_PARTICLES = (8, 64, 512), 2048


def tiny_case(seed, lengths=(2, 0, 1, 1)):
    """One sequence with two channels and an observation, and the parameters behind it."""
    drawn = sttm.simulate(
        MODEL,
        num_words={"a": 4, "b": 3},
        num_sequences=1,
        sequence_length=len(lengths),
        document_length=lengths,
        observed={"o": 3},
        seed=seed,
    )
    parameters = drawn.parameters | {"kappa": MODEL.kappa}
    del parameters["omega"]
    return drawn.corpus, parameters


def enumerated(corpus, parameters, documents=None):
    """The likelihood, state probabilities and mean mixture, given the first `documents` alone."""
    documents = documents or corpus.num_documents
    tokens, subjects = corpus.document_offsets[documents], MODEL.num_subjects
    words, owners = corpus.words[:tokens], corpus.token_documents[:tokens]
    own = np.hstack([parameters[f"theta_{c}"] @ parameters[f"phi_{c}"] for c in (0, 1)])
    chi = np.hstack([parameters["chi_0"], parameters["chi_1"]])
    (pi,), rho, kappa = parameters["pi"], parameters["rho"], parameters["kappa"]
    labels = np.array(list(product(range(-1, subjects), repeat=tokens)))
    counts = (labels[..., None] == np.arange(subjects)).sum(axis=1) + kappa
    urn = (gammaln(counts) - gammaln(kappa)).sum(axis=1)
    urn = np.exp(urn + gammaln(subjects * kappa) - gammaln(counts.sum(axis=1)))
    states, mixture = np.zeros((documents, MODEL.num_states)), np.zeros(subjects)
    for path in map(np.array, product(range(MODEL.num_states), repeat=documents)):
        chance = pi[np.r_[-1, path[:-1]], path].prod()
        chance *= parameters["psi_0"][path, corpus.observations[0].values[:documents]].prod()
        s = path[owners]
        each = np.where(labels < 0, rho[s, 0] * own[s, words], rho[s, 1] * chi[labels, words])
        joint = chance * urn * each.prod(axis=1)
        states[np.arange(documents), path] += joint.sum()
        mixture += joint @ (counts / counts.sum(axis=1, keepdims=True))
    total = states[0].sum()
    return total, states / total, mixture / total


def against_enumeration():
    cases = [tiny_case(seed) for seed in range(20)]
    exact = [enumerated(*case) for case in cases]
    print("| Particles | Mean of estimate / exact | Error of the log: mean | Its spread | States |")
    for size in PARTICLES:
        errors, states = [], []
        for (number, case), run in product(enumerate(cases), range(200)):
            (total, smoothed, _), seed = exact[number], 200 * number + run
            errors += [likelihood.log_likelihoods(MODEL, *case, size, seed)[0] - np.log(total)]
            found = likelihood.probabilities(MODEL, *case, False, size, seed)
            states.append(np.abs(found - smoothed).max())
        figures = np.mean(np.exp(errors)), np.mean(errors), np.std(errors), np.mean(states)
        print(f"| {size} |", " | ".join(f"{figure:.3f}" for figure in figures), "|")


def against_many_particles(path):
    training, held_out, _ = protocol.split(path)
    held_out = held_out.select(np.arange(min(held_out.num_sequences, 60)))
    chain = BlockedGibbs(sttm.STTM(20, 20, num_subjects=40)).start(training, 0, 40)
    for _ in range(100):
        chain.sweep()
    parameters = mean_parameters(chain.model.tables, chain.tables(), chain.concentrations)
    parameters["kappa"] = chain.concentrations["kappa"]
    del parameters["omega"]
    for size in (*PARTICLES, MANY_PARTICLES):
        logs = likelihood.log_likelihoods(chain.model, held_out, parameters, size)
        print(
            f"{path}: {size} particles, perplexity {np.exp(-logs.sum() / held_out.num_tokens):.1f}"
        )


if __name__ == "__main__":
    against_enumeration()
    for path in sys.argv[1:]:
        against_many_particles(path)
