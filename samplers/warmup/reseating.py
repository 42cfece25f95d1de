"""A rival for the warm-up's search: the smallest topic takes half of one that may be two."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from sttm.model.numerics.variates import spawn_generator

from ..blocked.block_draw import draw_topics
from ..blocked.glide import glide, sweeps_between_glides
from ..collapsed.topic_pass import LARGE_GROUP, pass_over_topics
from ..counted.chain import CountedChain
from ..counted.channel import Channel
from ..counted.groups import recount

# The two halves start alike, and get the glides of this many sweeps to part in.
PARTING_SWEEPS, MOST_GLIDES = 200, 40


def reseat_topic(trial: CountedChain) -> None:
    """Hold the states, scatter the smallest topic, and give it half of a broad topic's words."""
    if trial.model.num_topics > 1:
        for channel in trial.channels:
            _reseat(trial, channel)


def _reseat(trial: CountedChain, channel: Channel) -> None:
    counts, topics = channel.counts, trial.model.num_topics
    alpha, beta, _ = priors = channel.priors(trial.concentrations)
    generator, words = spawn_generator(trial.stream), counts.word_topics[:, :topics]

    def evidence(prior: float) -> NDArray[np.float64]:
        total = len(words) * prior
        cells = (gammaln(words + prior) - gammaln(prior)).sum(axis=0)
        return cells + gammaln(total) - gammaln(words.sum(axis=0) + total)

    # Two topics in one have more words than the prior expects. The noise varies the tries.
    breadth = evidence(1.5 * beta) - evidence(beta) + 2 * generator.gumbel(size=topics)
    spare = words.sum(axis=0).argmin()
    breadth[spare] = -np.inf
    broad, shares = breadth.argmax(), generator.beta(0.3, 0.3, len(words))
    of_states = (counts.state_topics + alpha) / (counts.topic_totals + len(words) * beta)
    of_words = counts.word_topics.astype(np.float64) + beta / 100
    of_states[:, spare] = of_states[:, broad]
    of_words[:, spare] = of_words[:, broad] * shares
    of_words[:, broad] *= 1 - shares
    draw_topics(channel.groups, of_states, of_words, topics, trial.stream)
    recount(channel.groups, counts)
    for _ in range(min(PARTING_SWEEPS // sweeps_between_glides(trial, channel), MOST_GLIDES)):
        for _ in range(2):
            pass_over_topics(channel.groups, counts, priors, LARGE_GROUP, trial.stream)
        glide(trial, channel=channel)
