"""What a step should sample: the posterior over configurations, or over partitions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.errors import InputError

from ..exact.enumeration import ExactPosterior
from ..exact.partitions import Partitions, position_among
from ..exact.space import Space, Values

MAX_OUTCOMES = 2**12

Elements = tuple[int, ...]


class Target:
    """The possible outcomes, in dictionary order. Each is a configuration or a partition.

    Attributes:
        probabilities: The posterior of each outcome.
        exchangeable: The sites whose labels are ignored.
    """

    def __init__(self, posterior: ExactPosterior, partitions: Partitions | None = None) -> None:
        self.space, self._partitions = posterior.space, partitions
        if partitions:
            self._numbers, self.probabilities = partitions.representatives, partitions.probabilities
        else:
            possible = posterior.probabilities > 0
            if not possible.all():  # A probability may have underflowed.
                logs = posterior.joint.log_joint(
                    self.space.configurations(np.flatnonzero(~possible))
                )
                possible[~possible] = logs > -np.inf
            self._numbers = np.flatnonzero(possible)
            self.probabilities = posterior.probabilities[possible]
        self.exchangeable = partitions.sites if partitions else ()
        self.size = len(self._numbers)

    def require_small(self) -> None:
        if self.size > MAX_OUTCOMES:
            raise InputError(
                f"Too large to check a step on: a case has {self.size:,} possible "
                f"{'partitions' if self._partitions else 'configurations'}, past the limit of "
                f"{MAX_OUTCOMES:,}. Use less data, or fewer values for each variable."
            )

    def starts(self) -> list[Elements]:
        """The values of all sites, side by side, at each outcome."""
        return list(map(tuple, self._elements(self._numbers).tolist()))

    def outcomes(self, elements: list[Elements]) -> NDArray[np.int64]:
        """The outcome that each stands for, or -1 if it is impossible."""
        space = self.space
        configurations = (np.array(elements) - self._elements(np.zeros(1, int)))[:, space.positions]
        if self._partitions:
            return self._partitions.index(configurations)
        return position_among(self._numbers, space, configurations)

    def _elements(self, numbers: NDArray[Any]) -> NDArray[np.int64]:
        values = self.space.values(self.space.configurations(numbers))
        return np.hstack([array.reshape(len(numbers), -1) for array in values.values()])


def as_values(space: Space, elements: Elements) -> Values:
    """A fresh array for each site, which shares its memory with no other."""
    values, start = {}, 0
    for name, site in space.sites.items():
        values[name] = np.empty(site.shape, np.int64)
        values[name].reshape(-1)[:], start = elements[start : start + site.size], start + site.size
    return values
