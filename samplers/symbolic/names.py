"""One name for each thing, the user's own where there is one, in formulas and in code alike."""

import builtins
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable
from itertools import chain, count
from typing import Any

from . import helpers
from .expressions import Expr
from .known import Known
from .sites import Declaration

_RESERVED = {*keyword.kwlist, *vars(builtins), *vars(helpers)}
_RESERVED |= {"values", "index", "weigh", "factors"}
# The letters that an index takes, by what it runs over.
_LETTERS = {"scan": "tu", "document": "d", "sequence": "m", "plate": "ijl", "row": "rqg"}
_LETTERS |= {"state": "ck", "latent": "kc", "observed": "vx"}
_SHORT = {"concentration": "prior", "total_count": "total"}
_SPARE = "jlmuhgqrefyxo"


class Names:
    def __init__(self, declaration: Declaration) -> None:
        self._hints, self._names = declaration.hints, dict[Any, str]()
        self._letters: dict[Expr, list[Expr]] = {}
        self._taken = set(_RESERVED)
        for name, known in declaration.arguments.items():
            self.give(known, name)
        for site in declaration.sites:
            if site.variable:
                self.give(site.variable, site.name)
        self._sites = {
            x.name: self.of(x.variable) if x.variable else _identifier(x.name)
            for x in declaration.sites
        }
        for site in declaration.sites:
            for part in site:
                if part.op == "data" and self.wanted(part.owner):
                    self.of(part.owner)
        for site in declaration.sites:
            for argument, expr in site.arguments.items():
                if expr.op == "data" and not self.wanted(expr.owner):
                    self.give(expr.owner, f"{site.name}_{_SHORT.get(argument, argument)}")

    def wanted(self, known: Known) -> str:
        """The user's name for it, or "". A local such as K is preferred to an attribute."""
        hint = self._hints.get(known, "")
        is_short = hint.isupper() and len(hint) == 1 and known.origin != "argument"
        return self._names.get(known) or (hint if is_short else known.label or hint)

    def of(self, owner: Any) -> str:
        if owner not in self._names:
            name = self.wanted(owner) or ("size" if isinstance(owner.value, int) else "given")
            # The observed value of site x may simply be the argument x.
            if owner.template.startswith("np.asarray") and self.wanted(owner.operands[0]) == name:
                self._names[owner] = self.of(owner.operands[0])
            else:
                self.give(owner, name)
        return self._names[owner]

    def of_site(self, name: str) -> str:
        return self._sites[name]

    def has_site(self, name: str) -> bool:
        return name in self._sites

    def has(self, name: str) -> bool:
        return name in self._taken

    def give(self, owner: Any, *wanted: str) -> str:
        self._names[owner] = self.fresh(*wanted)
        return self._names[owner]

    def fresh(self, *wanted: str) -> str:
        """The first of these that is free, as an identifier."""
        names = list(map(_identifier, wanted))
        numbered = (f"{names[0]}{n}" for n in count(2))
        name = next(x for x in chain(names, numbered) if x not in self._taken)
        self._taken.add(name)
        return name

    def index(self, size: Expr, avoid: Collection[Expr] = (), role: str = "row") -> Expr:
        """An index of this size: the same letter each time, unless that is to be avoided."""
        own = self._letters.setdefault(size, [])
        if all(index in avoid for index in own):
            letters = self.letter_of(size) + _LETTERS[role]
            if own:
                letters = {"t": "u", "i": "j", "k": "l"}.get(own[0].owner, "")
            own.append(Expr("index", (size,), self.fresh(*letters, *_SPARE)))
            for part in size:
                if part.op == "data" and not self.wanted(part.owner):
                    self.give(part.owner, own[0].owner.upper().replace("I", "N"), "size")
        return next(index for index in own if index not in avoid)

    def letter_of(self, size: Expr) -> str:
        """k for a size that the user calls K."""
        name = self.wanted(size.owner) if size.op == "data" else ""
        return name.lower() if len(name) == 1 and name != "N" else ""

    def apart(self, indices: Iterable[Expr], avoid: Iterable[Expr]) -> dict[Expr, Expr]:
        """Other letters for those of the indices that are in use."""
        indices, avoid = list(indices), list(avoid)
        moved: dict[Expr, Expr] = {}
        for index in indices:
            used = [*avoid, *indices, *moved.values()]
            moved[index] = self.index(index.args[0], used) if index in avoid else index
        return moved


def _identifier(name: str) -> str:
    name = "".join(
        x if f"a{x}".isidentifier() else "_" for x in unicodedata.normalize("NFKC", name)
    )
    name = re.sub("^_+", "", name)  # The kernel's own names start with one.
    return name if name.isidentifier() else f"x{name}"
