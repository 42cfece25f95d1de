"""Single-site collapsed Gibbs sampling: the derivation's sampler, with the right formulas."""

from sttm.samplers.counted_chain import CountedChain
from sttm.samplers.groups import copy_topics, regroup
from sttm.samplers.kernel import CompiledKernel
from sttm.samplers.state_pass import update_states


class CollapsedChain(CountedChain):
    def update(self) -> None:
        self.update_states()
        self.update_topics()

    def update_states(self) -> None:
        """Draw each s given all else. Tokens keep their topics, and follow their documents."""
        z, tables = self.configuration().z, self.tables
        update_states(
            self.text,
            self.s,
            z,
            self.transitions,
            tables.state_topics,
            tables.num_topics,
            self.priors(),
            self.stream,
        )
        regroup(self.text, self.s, self.groups)
        copy_topics(self.text, self.s, self.groups, z, True)


class CollapsedGibbs(CompiledKernel):
    """Each sweep draws every s, then every z, then each learned prior, from its conditional.

    pi, theta and phi are integrated out. A document's topics hold its state in place, so this
    mixes slowly on real text; `BlockedGibbs` has the same posterior and mixes faster.
    """

    chain_type = CollapsedChain
