"""The model's continuous unknowns.

Shapes: C contexts (1 in the plain model), S states, K topics, V words. Row S of a transition table,
its last, is the start of a sequence.
"""

from typing import Any, NamedTuple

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


class Named(dict[str, Any]):
    """The priors or parameters of a model with more parts, read like those tuples."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"There is no {name!r} among {', '.join(self)}.")
        return self[name]

    def _asdict(self) -> dict[str, Any]:
        return dict(self)


def named(plain: Any, values: dict[str, Any]) -> Any:
    """These values as the tuple `plain`, if they are just its fields."""
    return plain(**values) if values.keys() == set(plain._fields) else Named(values)


class Parameters(NamedTuple):
    """Probability tables whose rows sum to 1."""

    pi: NDArray[np.float64]  # (C, S + 1, S)
    theta: NDArray[np.float64]  # (S, K)
    phi: NDArray[np.float64]  # (K, V)

    @property
    def emissions(self) -> NDArray[np.float64]:
        """(S, V) each state's words, with z summed out."""
        return self.theta @ self.phi
