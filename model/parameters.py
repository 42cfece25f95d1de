"""The model's continuous unknowns.

Shapes: C contexts (1 in the plain model), S states, K topics, V words. Row S of a transition table,
its last, is the start of a sequence.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A prior that is left out has log(prior) ~ Normal: 95% of its mass lies between 0.02 and 7.
HYPERPRIOR_LOCATION = -1.0
HYPERPRIOR_SCALE = 1.5


class Priors(NamedTuple):
    """The symmetric Dirichlet concentrations of theta, phi and pi."""

    alpha: float
    beta: float
    gamma: float


class Parameters(NamedTuple):
    """Probability tables whose rows sum to 1."""

    pi: NDArray[np.float64]  # (C, S + 1, S)
    theta: NDArray[np.float64]  # (S, K)
    phi: NDArray[np.float64]  # (K, V)

    @property
    def emissions(self) -> NDArray[np.float64]:
        """(S, V) each state's words, with z summed out."""
        return self.theta @ self.phi
