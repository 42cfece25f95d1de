"""New sequences under a model with subjects: a particle filter integrates out their mixtures.

A particle holds the subjects that the sequence's tokens have taken so far, and the exact
probabilities of the present state given those. The mixture and the path of states are summed out.
Each token weighs a particle by its probability there, and then draws its source and subject from
their posterior. The product of the mean weights is an unbiased estimate of the likelihood, so its
log is a little low, by less the more particles there are.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .hmm.arrays import Floats, HiddenMarkovModel, emit_beside_symbols
from .numerics.compiling import as_int, compiled, inlined
from .numerics.gammas import draw_gammas, normaliser
from .numerics.products import VALUE
from .numerics.simd import WIDTH, load, repeated, store, table, total
from .numerics.variates import Stream, accumulate, new_stream, pick, running_sums, uniform

NUM_PARTICLES = 64
# The particles end with one draw of the mixture for every so many of them.
_PARTICLES_A_DRAW = 4


class Filtered(NamedTuple):
    log_likelihoods: Floats  # (M,)
    probabilities: Floats  # (D, S) given no later document
    mixtures: Floats  # (M, J) posterior means
    draws: Floats  # (draws, M, J) of the mixtures


class _Particles(NamedTuple):
    beliefs: Floats  # [particle, state], which sum to the particle's weight
    counts: NDArray[np.int32]  # [particle, subject]
    sizes: Floats  # [particle], the sum of its counts and their priors
    weights: Floats  # [particle], which sum to 1


def filter_subjects(
    hmm: HiddenMarkovModel,
    word_subjects: Floats,
    subjects: int,
    kappa: float,
    num_particles: int,
    seed: int,
) -> Filtered:
    """`hmm` has the subjects' shares and no backgrounds. `word_subjects` is chi, padded."""
    sequences, draws = len(hmm.sequence_offsets) - 1, -(-num_particles // _PARTICLES_A_DRAW)
    found = Filtered(
        np.zeros(sequences),
        np.zeros((len(hmm.contexts), hmm.num_states)),
        np.zeros((sequences, subjects)),
        np.zeros((draws, sequences, subjects)),
    )
    now, spare = (
        _Particles(
            table(num_particles, hmm.num_states, np.float64),
            table(num_particles, subjects, np.int32),
            np.empty(num_particles),
            np.empty(num_particles),
        )
        for _ in range(2)
    )
    _filter(hmm, word_subjects, kappa, now, spare, found, new_stream(seed))
    return found


@compiled
def _filter(
    hmm: HiddenMarkovModel,
    word_subjects: Floats,
    kappa: float,
    now: _Particles,
    spare: _Particles,
    found: Filtered,
    stream: Stream,
) -> None:
    size, subjects, seed = len(now.weights), found.mixtures.shape[1], stream[0]
    products, scratch = table(2, hmm.num_states, np.float64), table(1, subjects, np.float64)
    running = running_sums(subjects)
    for sequence in range(len(found.log_likelihoods)):
        stream[0] = seed  # So a sequence's result does not depend on the others.
        now.counts[:], now.sizes[:], now.weights[:] = 0, subjects * kappa, 1 / size
        start, stop = hmm.sequence_offsets[sequence], hmm.sequence_offsets[sequence + 1]
        logs = 0.0
        for document in range(start, stop):
            logs += math.log(2) * emit_beside_symbols(hmm, document, products)
            _enter(hmm, document, document == start, products, now, spare)
            logs += math.log(_normalise(now))
            for place in range(hmm.symbol_offsets[document], hmm.symbol_offsets[document + 1]):
                if _is_uneven(now.weights):
                    _resample(now, spare, size, stream)
                    now, spare = spare, now
                word = hmm.symbols[place]
                _read(hmm, word, word_subjects, subjects, kappa, now, scratch, running, stream)
                logs += math.log(_normalise(now))
            for particle in range(size):
                for state in range(hmm.num_states):
                    found.probabilities[document, state] += now.beliefs[particle, state]
        found.log_likelihoods[sequence] = logs
        for particle in range(size):
            for subject in range(subjects):
                share = (now.counts[particle, subject] + kappa) / now.sizes[particle]
                found.mixtures[sequence, subject] += now.weights[particle] * share
        _resample(now, spare, len(found.draws), stream)
        for draw in range(len(found.draws)):
            draw_gammas(spare.counts[draw : draw + 1], subjects, kappa, scratch, stream)
            scale = normaliser(scratch[0, :subjects], scratch[0, :subjects].sum(), kappa, stream)
            for subject in range(subjects):
                found.draws[draw, sequence, subject] = scratch[0, subject] / scale


@inlined
def _enter(
    hmm: HiddenMarkovModel,
    document: int,
    is_first: bool,
    products: Floats,
    now: _Particles,
    spare: _Particles,
) -> None:
    """Move each belief on to this document, and weigh it by all but the words."""
    states = hmm.num_states
    rows = as_int(hmm.contexts[document]) * (states + 1)
    for particle in range(len(now.weights)):
        for first in range(0, products.shape[1], WIDTH):
            if is_first:
                predicted = load(hmm.outgoing, rows + states, first) * now.weights[particle]
            else:
                predicted = repeated(0.0)
                for previous in range(states):
                    step = load(hmm.outgoing, rows + previous, first)
                    predicted += step * now.beliefs[particle, previous]
            store(spare.beliefs, 0, first, predicted * load(products, VALUE, first))
        mass = repeated(0.0)
        for first in range(0, products.shape[1], WIDTH):
            store(now.beliefs, particle, first, load(spare.beliefs, 0, first))
            mass += load(spare.beliefs, 0, first)
        now.weights[particle] = total(mass)


@inlined
def _read(
    hmm: HiddenMarkovModel,
    word: int,
    word_subjects: Floats,
    subjects: int,
    kappa: float,
    now: _Particles,
    scratch: Floats,
    running: Floats,
    stream: Stream,
) -> None:
    """Weigh each particle by one token, and draw where that token came from."""
    for particle in range(len(now.weights)):
        own, lent, background = repeated(0.0), repeated(0.0), repeated(0.0)
        for first in range(0, now.beliefs.shape[1], WIDTH):
            own += load(now.beliefs, particle, first) * load(hmm.emissions, word, first)
            lent += load(now.beliefs, particle, first) * load(hmm.shares, 0, first)
        for first in range(0, scratch.shape[1], WIDTH):
            weight = (load(now.counts, particle, first) + kappa) * load(word_subjects, word, first)
            store(scratch, 0, first, weight)
            background += weight
        of_state, share = total(own), total(lent)
        mass = now.weights[particle] = of_state + share * total(background) / now.sizes[particle]
        if mass == 0:
            factors, row, scale = hmm.shares, 0, 0.0
        elif uniform(stream) * mass < of_state:
            factors, row, scale = hmm.emissions, as_int(word), mass / of_state
        else:
            factors, row, scale = hmm.shares, 0, mass / share
            subject = pick(accumulate(scratch, 0, running), running, subjects, stream)
            now.counts[particle, subject] += 1
            now.sizes[particle] += 1
        for first in range(0, now.beliefs.shape[1], WIDTH):
            belief = load(now.beliefs, particle, first) * load(factors, row, first)
            store(now.beliefs, particle, first, belief * scale)


@inlined
def _normalise(now: _Particles) -> float:
    """Make the weights sum to 1, and return what they summed to."""
    mass = now.weights.sum()
    for particle in range(len(now.weights)):
        now.weights[particle] /= mass
        for first in range(0, now.beliefs.shape[1], WIDTH):
            store(now.beliefs, particle, first, load(now.beliefs, particle, first) * (1 / mass))
    return mass


@inlined
def _is_uneven(weights: Floats) -> bool:
    """Whether the effective number of particles has fallen below half."""
    squares = 0.0
    for weight in weights:
        squares += weight * weight
    return squares * len(weights) > 2


@inlined
def _resample(now: _Particles, into: _Particles, size: int, stream: Stream) -> None:
    """Systematic resampling, of `size` particles."""
    offset, old, reached = uniform(stream), 0, now.weights[0]
    for new in range(size):
        while reached < (new + offset) / size and old + 1 < len(now.weights):
            old += 1
            reached += now.weights[old]
        for state in range(now.beliefs.shape[1]):
            into.beliefs[new, state] = now.beliefs[old, state] / (size * now.weights[old])
        for subject in range(now.counts.shape[1]):
            into.counts[new, subject] = now.counts[old, subject]
        into.sizes[new], into.weights[new] = now.sizes[old], 1 / size
