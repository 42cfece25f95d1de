"""A part of the model: some count tables, and how a corpus and its labels fill them.

The log joint, the updates of priors, recording, relabelling and saving follow from the tables.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from ..corpus import Corpus

Arrays = dict[str, NDArray[Any]]
# Where each draw falls in a table: an array of indices for each axis.
Cells = tuple[NDArray[Any], ...]


def numbered(name: str, number: int | None) -> str:
    """What a name becomes for one channel or observation."""
    return name if number is None else f"{name}_{number}"


def unnumbered(name: str) -> str:
    return name.rstrip("0123456789").removesuffix("_")


class CountTable(NamedTuple):
    """The counts of categorical draws whose probabilities have a symmetric Dirichlet prior.

    Attributes:
        name: What the counts are called, in code and in a saved fit.
        axes: The last is the outcome of a draw, and the others pick its row.
        parameter: The site that holds the probabilities.
        prior: Their concentration. A field of the model with this name can fix it.
    """

    name: str
    axes: tuple[str, ...]
    parameter: str
    prior: str

    def shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(sizes[axis] for axis in self.axes)

    def numbered(self, number: int | None) -> CountTable:
        """One of several such tables, each with its own prior, and its own words or levels."""
        axes = (numbered(axis, number) if axis in ("word", "level") else axis for axis in self.axes)
        name, parameter, prior = (numbered(x, number) for x in (self.name, *self[2:]))
        return CountTable(name, tuple(axes), parameter, prior)

    @property
    def is_sparse(self) -> bool:
        """Whether it counts words, most of which a row never draws."""
        return unnumbered(self.axes[-1]) == "word"

    @property
    def state_axes(self) -> list[int]:
        """The axes that move when states are renamed."""
        return [n for n, axis in enumerate(self.axes) if axis in ("previous_state", "state")]


class Part(Protocol):
    @property
    def tables(self) -> tuple[CountTable, ...]: ...

    def sizes(self, corpus: Corpus) -> dict[str, int]:
        """The length of each axis that this part brings."""

    def cells(self, corpus: Corpus, s: NDArray[Any], z: NDArray[Any]) -> Sequence[Cells]:
        """Where the draws fall, for each table."""


class AddedPart(Part, Protocol):
    """Something that the state emits beside its text. Its cells do not depend on z."""

    def declare(self, corpus: Corpus, s: Any, states: int, priors: Mapping[str, Any]) -> None:
        """Sample its parameters and observe its data, in NumPyro."""

    def log_likelihoods(self, corpus: Corpus, parameters: Arrays) -> NDArray[Any]:
        """(D, S) log p(this part of each document | state). No parameter is 0."""
