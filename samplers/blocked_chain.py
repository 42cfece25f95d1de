"""The blocked sweep, which leaves the posterior exactly invariant."""

from functools import cached_property

from sttm.samplers.block_draw import Drawn, draw_parameters, draw_paths, draw_topics
from sttm.samplers.counted_chain import CountedChain
from sttm.samplers.groups import recount, regroup


class BlockedChain(CountedChain):
    """Each update draws s and z as one block, then makes one collapsed pass over z."""

    # log p(w | pi, theta, phi) at the parameters of the last block.
    log_likelihood: float

    @cached_property
    def _drawn(self) -> Drawn:
        model, corpus = self.model, self.corpus
        return Drawn.empty(
            corpus.num_contexts, model.num_states, model.num_topics, corpus.num_words
        )

    def update(self) -> None:
        self.draw_block(self)
        self.update_topics()

    def draw_block(self, source: CountedChain) -> None:
        """Draw s and z given parameters drawn from the counts of `source`, normally this chain."""
        drawn, stream, self._priors = self._drawn, self.stream, source.priors()
        draw_parameters(source.transitions, source.tables, self._priors, drawn, stream)
        self.log_likelihood = draw_paths(self.text, drawn.hmm, self.s, self.transitions, stream)
        regroup(self.text, self.s, self.groups)
        draw_topics(self.groups, drawn, self.model.num_topics, stream)
        recount(self.groups, self.tables)
