"""A glide: Hamiltonian Monte Carlo (Neal, 2011) on theta and phi given s, with z summed out.

The data fix little more than theta @ phi. Gibbs steps cross the rest by a random walk, in which a
count of n moves by about sqrt(n) a sweep. With momentum it crosses its whole range at once.
"""

import math

import numpy as np

from sttm.model.hmm.arrays import Floats
from sttm.model.numerics.compiling import compiled
from sttm.model.numerics.gammas import normal
from sttm.model.numerics.simd import WIDTH, load, padded, repeated, store, table, total
from sttm.model.numerics.variates import Stream, uniform
from sttm.model.parameters import Priors

from ..counted.chain import CountedChain
from ..counted.channel import Channel
from ..counted.groups import Groups, recount
from .block_draw import draw_topics
from .masses import Masses, draw_masses, evaluate

STEPS = 100
# A sweep spends as long on a token as on this many cells of the tables.
_CELLS_PER_TOKEN = 18
# The sweeps between two glides if tokens took no time.
_LONGEST_WAIT = 60


def glide_now_and_then(chain: CountedChain) -> None:
    """Glide at intervals, from the middle of warm-up on."""
    for channel in chain.channels:
        is_due = chain.iteration % sweeps_between_glides(channel) == 0
        if is_due and chain.iteration >= chain.num_warmup // 2:
            glide(chain, channel=channel)


def sweeps_between_glides(channel: Channel) -> int:
    """So many that glides add about a third to the time. It depends on s, and never on z."""
    cells = (int(channel.groups.size[0]) + 2 * channel.num_words) * padded(channel.part.num_topics)
    return math.ceil(_LONGEST_WAIT * cells / (cells + _CELLS_PER_TOKEN * len(channel.bag.words)))


def glide(
    chain: CountedChain,
    steps: int = STEPS,
    step_size: float | None = None,
    channel: Channel | None = None,
) -> bool:
    """Draw theta and phi, and move them. If that is accepted, draw z afresh and return True.

    It moves one channel, by default the first, and leaves alone the tokens that subjects have.
    """
    states, topics, stream = chain.model.num_states, chain.model.num_topics, chain.stream
    channel = channel or chain.channels[0]
    groups, priors = channel.groups, channel.priors(chain.concentrations)
    masses = Masses.empty(states, topics, channel.num_words)
    draw_masses(channel.counts, priors, masses, stream)
    step_size = step_size or _step_size(channel, states, priors)
    accepted = _leapfrog(masses, groups, priors, steps, step_size, stream)
    if accepted:
        draw_topics(groups, masses.state_weights, masses.values[states:], topics, stream)
        recount(groups, channel.counts)
    return accepted


def _step_size(channel: Channel, states: int, priors: Priors) -> float:
    """About three glides in four are accepted. It may depend on s and the priors, but not on z."""
    by_prior = states * min(priors.alpha, 1) + channel.num_words * min(priors.beta, 1)
    moving = channel.groups.size[0] + channel.part.num_topics * by_prior
    return float(3 / (moving + 1000) ** 0.25)


@compiled
def _leapfrog(
    masses: Masses, groups: Groups, priors: Priors, steps: int, step_size: float, stream: Stream
) -> bool:
    """Follow one trajectory, and say whether its end is accepted."""
    # No one size can then fall in step with an oscillation, or be too long for a stiff corpus.
    step_size *= 0.7 + 0.5 * uniform(stream)
    momenta, energy = table(len(masses.values), masses.num_topics, np.float64), 0.0
    for row in range(len(momenta)):
        for topic in range(masses.num_topics):
            momenta[row, topic] = normal(stream)
            energy += momenta[row, topic] ** 2 / 2
    energy -= evaluate(masses, groups, priors, True)
    for step in range(1, steps + 1):
        _advance(masses, momenta, step_size / 2 if step == 1 else step_size, step_size)
        density = evaluate(masses, groups, priors, step == steps)
    kinetic = _advance(masses, momenta, step_size / 2, 0.0)
    return math.log(uniform(stream)) < energy - (kinetic - density)


@compiled
def _advance(masses: Masses, momenta: Floats, push: float, drift: float) -> float:
    """Push the momenta and then move the positions, for these times. Returns the kinetic energy."""
    squares = repeated(0.0)
    for row in range(len(momenta)):
        for first in range(0, momenta.shape[1], WIDTH):
            momentum = load(momenta, row, first) + push * load(masses.forces, row, first)
            store(momenta, row, first, momentum)
            position = load(masses.positions, row, first) + drift * momentum
            store(masses.positions, row, first, position)
            squares += momentum * momentum
    return total(squares) / 2
