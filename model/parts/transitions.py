"""The chain of states: s[t] ~ pi[context of t, s[t - 1]]."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..corpus import Corpus
from .part import Cells, CountTable

# NSS of the derivation. The last previous state is the start of a sequence.
TRANSITIONS = CountTable("transitions", ("context", "previous_state", "state"), "pi", "gamma")


@dataclass(frozen=True)
class TransitionPart:
    num_states: int
    tables = (TRANSITIONS,)

    def sizes(self, corpus: Corpus) -> dict[str, int]:
        states = self.num_states
        return {"context": corpus.num_contexts, "previous_state": states + 1, "state": states}

    def cells(self, corpus: Corpus, s: NDArray[Any], z: Any = None) -> list[Cells]:
        previous = np.empty(len(s), np.int32)
        previous[1:] = s[:-1]
        previous[corpus.is_first] = self.num_states
        return [(corpus.contexts, previous, s)]
