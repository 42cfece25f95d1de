"""A glide: Hamiltonian Monte Carlo (Neal, 2011) on theta and phi given s, with z summed out.

The data fix little more than theta @ phi. Gibbs steps cross the rest by a random walk, in which a
count of n moves by about sqrt(n) a sweep. With momentum it crosses its whole range at once.
"""

import math

import numpy as np

from sttm.model.hmm.arrays import Floats
from sttm.model.numerics.compiling import compiled
from sttm.model.numerics.simd import WIDTH, load, padded, store, table
from sttm.model.numerics.variates import Stream, spawn_generator
from sttm.model.parameters import Priors

from ..counted.chain import CountedChain
from ..counted.channel import Channel
from ..counted.groups import Groups, recount
from .block_draw import draw_topics, sweeps_between_blocks
from .masses import Masses, draw_masses, evaluate

STEPS = 100
# A sweep spends as long on a token as on this many cells of the tables.
_CELLS_PER_TOKEN = 18
# The sweeps between two glides if tokens took no time.
_LONGEST_WAIT = 60


def glide_now_and_then(chain: CountedChain) -> None:
    """Glide at intervals, from the middle of warm-up on."""
    for channel in chain.channels:
        is_due = (chain.iteration + 1) % sweeps_between_glides(chain, channel) == 0
        if is_due and chain.iteration >= chain.num_warmup // 2:
            glide(chain, channel=channel)


def sweeps_between_glides(chain: CountedChain, channel: Channel) -> int:
    """So many that glides add about a third to the time. It depends on s, and never on z.

    Where phi is so sparse that blocks wait, counts are small, and a glide gains little on Gibbs.
    """
    cells = (int(channel.groups.size[0]) + 2 * channel.num_words) * padded(channel.part.num_topics)
    wait = math.ceil(_LONGEST_WAIT * cells / (cells + _CELLS_PER_TOKEN * len(channel.bag.words)))
    return wait * sweeps_between_blocks(chain) ** 2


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


def _leapfrog(
    masses: Masses, groups: Groups, priors: Priors, steps: int, step_size: float, stream: Stream
) -> bool:
    """Follow one trajectory, and say whether its end is accepted."""
    generator, rows, topics = spawn_generator(stream), len(masses.values), masses.num_topics
    # No one size can then fall in step with an oscillation, or be too long for a stiff corpus.
    step_size *= generator.uniform(0.7, 1.2)
    momenta = table(rows, topics, np.float64)
    momenta[:, :topics] = generator.standard_normal((rows, topics))
    before = np.square(momenta).sum() / 2
    gain = _follow(masses, groups, priors, momenta, steps, step_size)
    return bool(-generator.exponential() < gain + before - np.square(momenta).sum() / 2)


@compiled
def _follow(
    masses: Masses, groups: Groups, priors: Priors, momenta: Floats, steps: int, step_size: float
) -> float:
    """Move the positions and the momenta, and return the gain in log density."""
    gain = 0.0
    for step in range(steps + 1):
        is_end = step == 0 or step == steps
        density = evaluate(masses, groups, priors, is_end)
        if is_end:
            gain += density if step else -density
        push, drift = step_size / (1 + is_end), step_size * (step < steps)
        for row in range(len(momenta)):
            for first in range(0, momenta.shape[1], WIDTH):
                momentum = load(momenta, row, first) + push * load(masses.forces, row, first)
                store(momenta, row, first, momentum)
                position = load(masses.positions, row, first) + drift * momentum
                store(masses.positions, row, first, position)
    return gain
