"""What `sttm.fit` and the sampler tests need of a sampler, whatever it runs on."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.counts import Counts, log_joint
from sttm.model.errors import InputError
from sttm.model.parameters import Priors, named
from sttm.model.parts.part import Arrays

if TYPE_CHECKING:
    from sttm.model.declaration import STTM

Snapshot = dict[str, NDArray[Any]]

# From random states, learned priors grow until no state differs from another, and stay there.
# So they are held at values that suit text until the states have taken shape.
STARTING_PRIORS = Priors(alpha=0.1, beta=0.02, gamma=0.3)
STARTING_CONCENTRATIONS = STARTING_PRIORS._asdict() | {
    "eta": 0.1,
    "mu": 1.0,
    "kappa": 0.1,
    "delta": 0.02,
}


class Configuration(NamedTuple):
    """A place to start a chain from. Priors that the model fixes keep the model's values.

    A token that a subject has is given z = K + that subject. `priors` may name those of any part.
    """

    s: NDArray[Any]
    z: NDArray[Any]
    priors: Priors


class Chain(Protocol):
    """One Markov chain. What its methods return is a copy, which later sweeps leave alone."""

    def sweep(self) -> None:
        """Update everything once. After warm-up, this leaves the posterior exactly invariant."""

    def states(self) -> NDArray[np.int32]:
        """(D,) s."""

    def topics(self) -> NDArray[np.int32]:
        """(N,) z, which can cost as much as a sweep to gather."""

    def priors(self) -> Priors:
        """The current concentrations, learned or fixed."""

    def counts(self) -> Counts:
        """The count tables of the current s and z."""

    def snapshot(self) -> Snapshot:
        """All that `restore` needs to carry on bit for bit, in warm-up or after it."""


class Sampler(Protocol):
    """A source of independent chains."""

    def start(
        self, corpus: Corpus, seed: int, num_warmup: int, initial: Configuration | None = None
    ) -> Chain:
        """Start a chain from a seed below 2^63. Its first `num_warmup` sweeps may search."""

    def restore(self, corpus: Corpus, snapshot: Snapshot) -> Chain:
        """Carry on from where a snapshot was taken."""


class TabledChain(Chain):
    """Our own chains, which give the tables and priors of every part of their model by name."""

    model: STTM
    concentrations: dict[str, float]

    @abstractmethod
    def tables(self) -> Arrays:
        """The counts. These are no copies, and hold only until the next move."""

    def priors(self) -> Priors:
        return named(Priors, self.concentrations)

    def counts(self) -> Counts:
        return named(Counts, {name: np.array(counts) for name, counts in self.tables().items()})

    def log_joint(self) -> float:
        """log p(s, z, w | priors)."""
        return log_joint(self.model.tables, self.tables(), self.concentrations)


def checked(name: str, values: NDArray[Any], length: int, size: int) -> NDArray[Any]:
    """Compiled loops do not check bounds, and these labels come from a user or a file."""
    values = np.asarray(values)
    if values.shape != (length,) or (length and not 0 <= values.min() <= values.max() < size):
        raise InputError(f"{name} must hold {length:,} values from 0 to {size - 1}.")
    return values
