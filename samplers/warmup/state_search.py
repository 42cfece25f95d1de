"""Rival sets of states for the warm-up's search.

Gibbs sweeps cannot undo two true states sharing a label while another is split in two. Starting
with spare states and merging down avoids most such traps. Crossing two solutions, by starting from
their overlaps, keeps the best states of each.
"""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.counts import tabulate
from sttm.model.numerics.variates import Stream, spawn_generator

from .merging import split_labels
from .topic_free import States, TopicFreeModel

MOST_SPARE_STATES = 40
# How long any change that the search makes is given to settle.
SETTLING_SWEEPS = 20
# Topic-free sweeps over which a document's usual state is taken.
FINAL_SWEEPS = 5


def spare_states(num_states: int) -> int:
    return min(2 * num_states, MOST_SPARE_STATES)


@dataclass(frozen=True)
class StateSearch:
    corpus: Corpus
    num_states: int
    stream: Stream

    def bred(self, generations: int) -> States:
        """The descendant of 2^generations fresh starts, crossed in pairs."""
        if generations > 0:
            return self.crossed(self.bred(generations - 1), self.bred(generations - 1))
        generator = spawn_generator(self.stream)
        scattered = generator.integers(
            self.num_states + self._spare, size=self.corpus.num_documents
        )
        return self._merged_down(scattered, SETTLING_SWEEPS)

    def crossed(self, first: States, second: States) -> States:
        """Split the first solution's states where the second does, and merge back down."""
        labels = split_labels(tabulate((first, second), (self.num_states,) * 2), self._spare)
        return self._merged_down(labels[first, second], SETTLING_SWEEPS // 2)  # Both have settled.

    @property
    def _spare(self) -> int:
        return spare_states(self.num_states)

    def _merged_down(self, s: NDArray[Any], sweeps: int) -> States:
        model = TopicFreeModel(self.corpus, s, self.num_states + self._spare, self.stream)
        model.settle(sweeps)
        model.shrink(self.num_states)
        return model.usual_states(FINAL_SWEEPS)
