"""What a conjugate family provides, and the batch of configurations that it works on.

The model is run at two points. At the plain one, a reading shows which part of which parameter a
draw uses, and with what constant. The random one confirms that the draw is that function of the
parameter. `ALLOWED` admits only operations without corners, so one random point settles it.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from sttm.model.errors import UnsupportedModelError

from ..sites import Reading, Site, Unknown
from .counts import CountTable

# A rate is about 1 / FAR at the plain point and FAR at the random one, and a variance the reverse.
# So a small number added to either shows. Dividing by a power of 4 rounds no scale.
FAR = 4.0**10


class Family(ABC):
    """Integrates out all of one model's parameters that have these priors.

    Attributes:
        plain, random: The value of each parameter at the two points.
    """

    # Exact types only: a subclass may have any density.
    KINDS: ClassVar[dict[type, str]]
    # The readings that these parameters may reach, and the operations allowed on the way.
    ALLOWED: ClassVar[dict[str, Collection[str]]]
    # The same rule, for a person.
    SERVES: ClassVar[str]
    # Whether parameters that meet in a site have one factor between them.
    JOINS: ClassVar[bool] = True

    def __init__(self, parameters: dict[str, Unknown], generator: np.random.Generator) -> None:
        self.parameters = parameters
        self.plain: dict[str, NDArray[Any]] = {}
        self.random: dict[str, NDArray[Any]] = {}
        self.choose_points(generator)

    @classmethod
    def kind_of(cls, prior: Any) -> str | None:
        return cls.KINDS.get(type(prior))

    @staticmethod
    def width_of(prior: Any) -> int:
        return prior.event_shape[-1] if prior.event_shape else 1

    @staticmethod
    def stand_in(unknown: Unknown) -> Any:
        """Any value in the support."""
        return jnp.ones(unknown.shape)

    @staticmethod
    def needs_slopes(key: str, form: str) -> bool:
        """Whether to differentiate a reading that these parameters reach in this form."""
        return False

    @staticmethod
    @abstractmethod
    def read_prior(site: Site) -> Reading:
        """What `integrate` needs from a parameter's own site."""

    @staticmethod
    def read_draws(site: Site) -> Reading | None:
        """What it needs from any other site, or None if that is not this family's likelihood."""
        return None

    @abstractmethod
    def choose_points(self, generator: np.random.Generator) -> None:
        """Fill `plain` and `random`."""

    @abstractmethod
    def integrate(self, batch: Batch) -> None:
        """Add this family's terms to the batch, or refuse the model."""


class Batch:
    """Every site's readings at some configurations, and the terms of the joint found so far.

    Each array has a leading axis of configurations, of length 1 if nothing there varies.

    Attributes:
        plain, random: The readings at the two points. A slope's key is "slope of " + a parameter.
        varying: Each site and reading that depends on a latent variable.
        operations: For each site, the nonlinear operations by which parameters reach it.
        tables: The counts of each Dirichlet or Beta site.
        draws: For each site that feeds those, the cells that it draws and how often.
        fixed: What involves no parameter: a site, (batch, terms) logs, and how often each counts.
        integrals: Any other term: a site, and (batch,) logs.
        size: How large the numbers are that those add and subtract, which scales their rounding.
        handed: Statistics that one family leaves for another.
    """

    def __init__(
        self,
        length: int,
        families: dict[type[Family], Any],
        plain: dict[str, Reading],
        random: dict[str, Reading],
        operations: dict[str, list[str]],
    ) -> None:
        self.length, self.families = length, families
        self.varying = {(n, key) for n in plain for key, x in plain[n].items() if len(x) > 1}
        self.plain, self.random = (
            {name: {key: x[:length] for key, x in site.items()} for name, site in run.items()}
            for run in (plain, random)
        )
        self.operations = operations
        self.tables: dict[str, CountTable] = {}
        self.draws: dict[str, tuple[Any, Any]] = {}
        self.fixed: list[tuple[str, NDArray[np.float64], NDArray[Any]]] = []
        self.integrals: list[tuple[str, NDArray[np.float64]]] = []
        self.size = 0.0
        self.handed: dict[type[Family], list[Any]] = defaultdict(list)

    def sites_with(self, key: str) -> list[str]:
        return [name for name, reading in self.plain.items() if key in reading]

    def add(self, site: str, logs: NDArray[np.float64], sizes: Any = 0.0) -> None:
        """Add (batch, ...) terms to a site's factor."""
        self.integrals.append((site, logs.reshape(len(logs), -1).sum(axis=1)))
        sizes = np.nan_to_num(np.abs(logs) + sizes, nan=0, posinf=0)
        self.size += float(sizes.reshape(len(sizes), -1).sum(axis=1).max())

    def tally(self, cells: Any, amounts: Any, size: int) -> NDArray[Any]:
        """(batch, size) the sum of the amounts in each cell, from (batch, ...) arrays."""
        offsets = size * np.arange(self.length).reshape(-1, *[1] * (np.ndim(cells) - 1))
        index, amounts = np.broadcast_arrays(cells + offsets, amounts)
        return np.bincount(index.ravel(), amounts.ravel(), self.length * size).reshape(-1, size)

    def refuse_if(self, faulty: Any, site: str, reason: str) -> None:
        if np.any(faulty):
            raise UnsupportedModelError(site, reason)

    def through(self, site: str) -> str:
        """A sentence on how parameters reach a site, if that may be what went wrong."""
        names = ", ".join(f"`{name}`" for name in self.operations[site])
        return f" Parameters reach it through {names}." if names else ""


def nearest(table: NDArray[np.float64], numbers: Any, tolerance: Any) -> tuple[Any, Any]:
    """Where in the table each number is most nearly, and whether within this relative error."""
    order = np.argsort(table)
    places = order[np.searchsorted((table[order][1:] + table[order][:-1]) / 2, numbers)]
    return places, np.abs(numbers / table[places] - 1) < tolerance


def spans(sizes: dict[str, int], start: int = 0) -> dict[str, slice]:
    """Where each site lies when all are laid end to end."""
    ends = np.cumsum([start, *sizes.values()]).tolist()
    return dict(zip(sizes, map(slice, ends, ends[1:]), strict=False))
