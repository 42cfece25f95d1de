"""An update is one call of a conditional: a variable, a block of variables, or a parameter."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.errors import InputError

from ..exact.space import Space

# What a conditional is listed under: a site, or the sites of a block.
Key = str | tuple[str, ...]

_ELEMENTS_IN_A_CHUNK = 2**22


class Update(NamedTuple):
    key: Key
    position: int | None  # the `index` that the conditional is given
    variables: tuple[int, ...]  # their places in a configuration


class Questions(NamedTuple):
    """n updates of one conditional, each at its own configuration."""

    key: Key
    updates: Sequence[Update]
    configurations: NDArray[np.int64]  # (n, variables)
    shape: tuple[int, ...]  # how many values each variable of an update can take

    @classmethod
    def crossing(
        cls, updates: Sequence[Update], configurations: NDArray[Any], shape: tuple[int, ...]
    ) -> Questions:
        """Every update at every configuration, with the updates changing fastest."""
        repeated = configurations.repeat(len(updates), axis=0)
        return cls(updates[0].key, [*updates] * len(configurations), repeated, shape)

    @classmethod
    def at_random(
        cls,
        updates: Sequence[Update],
        sizes: NDArray[Any],
        shape: tuple[int, ...],
        count: int,
        generator: np.random.Generator,
    ) -> Iterator[Questions]:
        """In chunks. They run from even to lopsided, so that runs and unused values both occur."""
        step = max(1, _ELEMENTS_IN_A_CHUNK // (prod(shape) * len(sizes)))
        # The ends of a site are where errors hide, so they come first.
        turns = [0, -1, *generator.permutation(np.arange(1, len(updates) - 1))]
        for chunk in np.split(np.resize(turns, count), range(step, count, step)):
            skew = np.exp(generator.normal(size=(len(chunk), 1)))
            shares = generator.random((len(chunk), len(sizes))) ** skew
            configurations = np.minimum((shares * sizes).astype(int), sizes - 1)
            yield cls(updates[0].key, [updates[turn] for turn in chunk], configurations, shape)

    def take(self, rows: Any) -> Questions:
        updates = [self.updates[row] for row in rows]
        return self._replace(updates=updates, configurations=self.configurations[rows])

    def present(self) -> NDArray[np.int64]:
        """(n,) which of its alternatives each configuration is."""
        values = np.take_along_axis(self.configurations, self._variables(), axis=1)
        return np.ravel_multi_index(tuple(values.T), self.shape)

    def alternatives(self) -> NDArray[np.int64]:
        """(n, values, variables) each configuration, with its update set to each of its values."""
        result = self.configurations[:, None].repeat(prod(self.shape), axis=1)
        np.put_along_axis(result, self._variables()[:, None], self._grid()[None], axis=2)
        return result

    def neighbours(self, space: Space) -> NDArray[np.int64]:
        """(n, values) the numbers of those."""
        moves = space.strides[self._variables()] @ self._grid().T
        start = self.configurations @ space.strides - moves[np.arange(len(moves)), self.present()]
        return start[:, None] + moves

    def _variables(self) -> NDArray[np.int64]:
        return np.array([update.variables for update in self.updates])

    def _grid(self) -> NDArray[np.int64]:
        return np.indices(self.shape).reshape(len(self.shape), -1).T


def is_key(key: Any) -> bool:
    sites = key if isinstance(key, tuple) else (key,)
    return bool(sites) and all(isinstance(x, str) for x in sites) and len(set(sites)) == len(sites)


def sites_of(key: Key) -> tuple[str, ...]:
    return (key,) if isinstance(key, str) else key


def name_of(key: Key, position: int | None = None) -> str:
    """Such as "z", "z[2]" or "(x, z)[2]"."""
    name = key if isinstance(key, str) else f"({', '.join(key)})"
    return name if position is None else f"{name}[{position}]"


def list_updates(space: Space, key: Key) -> list[Update]:
    """One for each position of the site. A block pairs its sites' elements by position."""
    places: dict[str, dict[int, int]] = {site: {} for site in sites_of(key)}
    for variable, (site, position) in enumerate(space.variables):
        places.get(site, {})[position] = variable
    if not all(places.values()):
        return []
    # A site with one element is drawn with each element of the others.
    long = [site for site in places if space.sites[site].size > 1] or list(places)
    first, *others = long
    for site in others:
        if space.sites[site].size != space.sites[first].size or (
            places[site].keys() != places[first].keys()
        ):
            raise InputError(
                f"The block {name_of(key)} draws one element of each site, at the same position, "
                f"but {first!r} and {site!r} differ in size or in their masks. To check a move "
                "of any other shape, use check_step."
            )
    return [
        Update(key, i, tuple(own[i if site in long else 0] for site, own in places.items()))
        for i in places[first]
    ]
