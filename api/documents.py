"""Which state each document of the fitted corpus is in."""

import numpy as np

from sttm.model.counts import log_dirichlet
from sttm.model.likelihood import state_probabilities
from sttm.posterior import Floats, Posterior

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
    total, chains = posterior.memberships(), posterior.pooled
    if len(total) < _LEAST_DOCUMENTS:
        return total
    total *= sum(len(chain.labels) for chain in chains) / _SMOOTHED_WEIGHT
    generator = np.random.default_rng(0)
    for draw in range(_SMOOTHED_DRAWS):
        chain = chains[draw % len(chains)]
        row = draw * len(chain.labels) // _SMOOTHED_DRAWS
        alpha, beta, gamma = chain.stored.priors[row]
        concentrations = (
            chain.transitions[row] + gamma,
            chain.state_topics[row] + alpha,
            chain.stored.topic_words(row).toarray() + beta,
        )
        pi, theta, phi = (np.exp(log_dirichlet(table, generator)) for table in concentrations)
        total += state_probabilities(posterior.corpus, pi, theta @ phi)
    total /= total[0].sum()
    return total
