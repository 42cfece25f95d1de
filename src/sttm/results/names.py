"""The names that a user gives to states: which are allowed, and which state each belongs to."""

import re
import unicodedata
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sttm.model.errors import InputError
from sttm.validation.agreement.alignment import best_match
from sttm.validation.agreement.support import REPEATED

from ..system.writing import printable
from .posterior import Floats, Posterior

MAX_CHARACTERS = 60
# Tables and pictures have these beside the states.
_RESERVED = ("start", "end", "row", "sequence", "time", "from")
_NUMBER = re.compile(r"([0-9]{1,9})(\.0*)?")


class Naming(NamedTuple):
    """Names, each with the documents of its state, since more draws may number states otherwise.

    Attributes:
        names: One for each named state.
        numbers: The numbers that those had.
        members: (watched documents, names) how often each document was in each of them.
    """

    names: NDArray[np.object_]
    numbers: NDArray[np.int64]
    members: NDArray[np.float32]

    @classmethod
    def of(cls, names: dict[int, str], posterior: Posterior) -> Naming:
        numbers, members = np.array(list(names)), _members(posterior).astype(np.float32)
        return cls(np.array(list(names.values()), object), numbers, members[:, numbers])

    def placed(self, posterior: Posterior) -> dict[int, str]:
        """The name of each state that still holds much the same documents as a named one did."""
        then, now = self.members.astype(float), _members(posterior)
        sizes = np.square(then).sum(axis=0)[:, None] + np.square(now).sum(axis=0)
        dice = (2 * then.T @ now + 1e-12) / (sizes + 1e-12)
        is_same = self.numbers[:, None] == np.arange(posterior.num_states)
        scores = np.pad((dice + 1e-9 * is_same) * (dice >= REPEATED), ((0, 0), (0, len(dice))))
        found = zip(best_match(scores).tolist(), self.names.tolist(), scores, strict=True)
        return dict(sorted((state, name) for state, name, row in found if row[state]))


def _members(posterior: Posterior) -> Floats:
    return posterior.pool.watched_in(posterior.pooled)


def renamed(old: Mapping[int, str], changes: Any, num_states: int) -> dict[int, str]:
    """The names after these changes, which give a state by its number or by its present name."""
    if not isinstance(changes, Mapping | pd.Series):
        raise InputError(
            f"Names come as a dict, such as {{0: 'greeting'}}, not as {type(changes).__name__}."
        )
    new: dict[int, str] = {}
    for key, given in changes.items():
        for state in _states(key, old, num_states):
            name = _checked(given, state, num_states)
            if new.setdefault(state, name) != name:
                raise InputError(f"State {state} is named both {new[state]!r} and {name!r}.")
    names = {n: name for n, name in sorted({**old, **new}.items()) if name != str(n)}
    _require_distinct(names, num_states)
    return names


def _states(key: Any, old: Mapping[int, str], num_states: int) -> list[int]:
    if isinstance(key, str):
        if named := [state for state, name in old.items() if _folded(name) == _folded(key)]:
            return named
        key = int(match[1]) if (match := _NUMBER.fullmatch(key.strip())) else key
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < num_states:
        return [int(key)]
    names = f", and its names are {', '.join(map(repr, dict.fromkeys(old.values())))}" * bool(old)
    raise InputError(
        f"The fit has no state {key!r:.80}. Its states are 0 to {num_states - 1}{names:.400}."
    )


def _checked(given: Any, state: int, num_states: int) -> str:
    if not isinstance(given, str) or not _folded(given):
        raise InputError(
            f"The name of state {state} must be some text, not {given!r:.40}. "
            f"To remove its name, give it its own number: '{state}'."
        )
    name = unicodedata.normalize("NFC", given.strip())
    fault, number = None, _NUMBER.fullmatch(name)
    if len(name) > MAX_CHARACTERS:
        fault = f"it has {len(name):,} characters, past the limit of {MAX_CHARACTERS}"
    elif printable(name) != name or len(name.replace("\t", "\n").splitlines()) > 1:
        fault = "it holds a line break, a tab or another control character"
    elif _folded(name) in _RESERVED:
        fault = f"tables and pictures use {_folded(name)!r} themselves. Add a word, or use another"
    elif number and int(number[1]) < num_states and name != str(state):
        fault = f"that is the number of state {int(number[1])}. To join states, give all one name"
    if fault:
        raise InputError(f"State {state} cannot be named {name!r:.70}: {fault}.")
    return name


def _require_distinct(names: dict[int, str], num_states: int) -> None:
    spellings: dict[str, str] = {}
    for name in names.values():
        if (other := spellings.setdefault(_folded(name), name)) != name:
            raise InputError(
                f"The names {other!r} and {name!r} differ only in case or spaces. Spell them alike "
                "to report their states as one, or else set them further apart."
            )
    labels = {names.get(state, str(state)) for state in range(num_states)}
    if len({f"{one}_{other}" for one in labels for other in labels}) < len(labels) ** 2:
        raise InputError(
            "With these names, two of the features transition_FROM_TO would be spelt alike. "
            "Use spaces or hyphens in place of underscores."
        )


def _folded(name: str) -> str:
    """Without case, spaces, or characters that do not show."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return "".join(x for x in plain if not x.isspace() and unicodedata.category(x) != "Cf")
