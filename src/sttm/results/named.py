"""A fit whose states have names. It shares all that the unnamed fit has worked out."""

import re
from collections import Counter
from dataclasses import replace
from functools import cached_property

import pandas as pd

from sttm.validation.convergence.diagnosis import Diagnosis, restated

from .findings import merged_findings
from .fit import Fit
from .merging import MergedPosterior
from .names import Naming
from .posterior import Floats, Posterior

_QUANTITY = re.compile(r"\b(transition|word|emits)\[(\d+(?: -> \d+)?)")


class NumberedFit(Fit):
    """States with one name are one. Sentences give the names, and tables still give positions."""

    naming: Naming

    def __init__(self, unnamed: Fit, naming: Naming) -> None:
        super().__init__(unnamed.recorder, unnamed.records, unnamed.short_runs)
        self.unnamed, self.naming = unnamed, naming

    def without_names(self) -> Fit:
        return self.unnamed

    @property
    def has_states(self) -> bool:
        return self.unnamed.has_states

    @cached_property
    def posterior(self) -> Posterior:  # type: ignore[override]
        unions, labels = pd.factorize(pd.Series(self._fitted_labels))
        fitted = self.unnamed.posterior
        return MergedPosterior(fitted, unions) if len(labels) < len(unions) else fitted

    @property
    def lost_names(self) -> str:
        lost = Counter(self.naming.names.tolist()) - Counter(self._placed.values())
        return (
            f"The states have changed since they were named, and none is like the one called "
            f"{', or '.join(map(repr, lost))}. Name those that show a number again."
        ) * bool(lost)

    @cached_property
    def _placed(self) -> dict[int, str]:  # type: ignore[override]
        return self.naming.placed(self.unnamed.posterior)

    @cached_property
    def _fitted_labels(self) -> list[str]:
        return [self._placed.get(state, str(state)) for state in range(self.unnamed.num_states)]

    @cached_property
    def _probabilities(self) -> Floats:
        return self.posterior.summed(self.unnamed._probabilities)

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        fitted, found = self.unnamed.diagnose(), self.unnamed._findings
        notes = [self.lost_names] * bool(self.lost_names)
        if self.posterior is not self.unnamed.posterior:
            found = merged_findings(self.posterior, found)
            notes.append(
                f"Names join the {self.unnamed.num_states} fitted states into {self.num_states}. "
                "The verdict is that of the fitted ones."
            )
        is_named = set(self._placed.values())
        labels = [f"“{label}”" if label in is_named else label for label in self.state_labels]
        diagnosis = restated(fitted, found._replace(labels=labels))
        return replace(
            diagnosis,
            verdict=self._cite_names(fitted.verdict),
            table=fitted.table.rename(self._cite_names),
            notes=(*diagnosis.notes, *notes),
        )

    def _cite_names(self, text: str) -> str:
        """The verdict watches the fitted states, so one of a union keeps its number too."""

        def cited(number: str) -> str:
            name = self._placed.get(int(number), number)
            return f"{name} ({number})" if self._fitted_labels.count(name) > 1 else name

        def quantity(match: re.Match[str]) -> str:
            return f"{match[1]}[{' -> '.join(map(cited, match[2].split(' -> ')))}"

        return _QUANTITY.sub(quantity, text, count=1)


class NamedFit(NumberedFit):
    """The same, with names in its tables."""

    @cached_property
    def numbered(self) -> Fit:
        return NumberedFit(self.unnamed, self.naming)

    @cached_property
    def posterior(self) -> Posterior:  # type: ignore[override]
        return self.numbered.posterior

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        diagnosis, labels = self.numbered.diagnose(), self.state_labels
        return replace(diagnosis, agreed_states=tuple(labels[n] for n in diagnosis.agreed_states))
