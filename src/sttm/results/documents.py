"""Which state each document of the fitted corpus is in."""

import numpy as np

from sttm.model.hmm import backward

from .posterior import Floats, Posterior

_SMOOTHED_DRAWS = 32
_SMOOTHED_WEIGHT = 4  # On real text, one smoothed draw is as precise as about four counted ones.
# With fewer, a draw's alignment turns on single documents, and would not fit a redrawn s.
_LEAST_DOCUMENTS = 200


def document_probabilities(posterior: Posterior) -> Floats:
    """(D, S) the posterior probability of each aligned state.

    A large corpus stores few draws of s, so counting them is coarse. p(s | parameters), under
    draws of the parameters, has the same mean and no steps. Under their *means* it would be too
    sure, since a document's own words are in those.
    """
    if not posterior.pool.chains:
        # What short runs differ on dwarfs that, and each run is worth a turn.
        return posterior.probabilities(posterior.corpus, is_fitted=True)
    total, chains = posterior.pool.memberships(), posterior.pooled
    if len(total) < _LEAST_DOCUMENTS:
        return total
    total *= sum(len(chain.labels) for chain in chains) / _SMOOTHED_WEIGHT
    generator = np.random.default_rng(0)
    for draw in range(_SMOOTHED_DRAWS):
        chain = chains[draw % len(chains)]
        row = draw * len(chain.labels) // _SMOOTHED_DRAWS
        hmm = posterior.hmm(posterior.corpus, chain.draw_parameters(row, generator))
        total += backward.probabilities(hmm)
    total /= total[0].sum()
    return total
