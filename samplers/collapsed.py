"""Single-site collapsed Gibbs sampling: the derivation's sampler, with the right formulas."""

import numpy as np

from sttm.samplers.counted_chain import CountedChain
from sttm.samplers.groups import copy_topics, regroup
from sttm.samplers.kernel import CompiledKernel
from sttm.samplers.state_pass import update_states
from sttm.samplers.topic_pass import update_topics


class CollapsedChain(CountedChain):
    def update(self) -> None:
        self.update_states()
        update_topics(self.groups, self.tables, self.priors(), self.stream)

    def update_states(self) -> None:
        """Draw each s given all else. Tokens keep their topics, and follow their documents."""
        z, tables = np.empty(self.corpus.num_tokens, np.uint16), self.tables
        copy_topics(self.text, self.s, self.groups, z, False)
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
