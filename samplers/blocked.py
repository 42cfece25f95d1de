"""Blocked Gibbs sampling: whole state paths at once, with z summed out."""

from functools import cached_property

from sttm.samplers.block_draw import Drawn, draw_parameters, draw_paths, draw_topics
from sttm.samplers.counted_chain import CountedChain
from sttm.samplers.groups import recount, regroup
from sttm.samplers.kernel import CompiledKernel
from sttm.samplers.topic_pass import update_topics


class BlockedChain(CountedChain):
    @cached_property
    def drawn(self) -> Drawn:
        model, corpus = self.model, self.corpus
        longest = int(corpus.sequence_lengths.max())
        return Drawn.empty(
            corpus.num_contexts, model.num_states, model.num_topics, corpus.num_words, longest
        )

    def update(self) -> None:
        self.draw_block()
        update_topics(self.groups, self.tables, self.priors(), self.stream)

    def draw_block(self) -> None:
        """Draw s and z together, given parameters that are drawn for the purpose."""
        draw_parameters(self.transitions, self.tables, self.priors(), self.drawn, self.stream)
        draw_paths(self.text, self.drawn, self.s, self.transitions, self.stream)
        regroup(self.text, self.s, self.groups)
        draw_topics(self.groups, self.drawn, self.model.num_topics, self.stream)
        recount(self.groups, self.tables)


class BlockedGibbs(CompiledKernel):
    """Each sweep draws whole state paths with z summed out, then z, then each learned prior."""

    chain_type = BlockedChain
