"""Blocked Gibbs sampling, with a warm-up that searches for the best mode."""

from sttm.samplers import search
from sttm.samplers.blocked_chain import BlockedChain
from sttm.samplers.kernel import CompiledKernel

SWEEPS_BETWEEN_SEARCHES = 25
# The rest of warm-up is plain sweeps, which forget what the search's choices favoured.
SEARCHING_SHARE = 0.6
# With fewer, the sweeps cross between modes by themselves.
LEAST_DOCUMENTS_PER_STATE = 5


class SearchingChain(BlockedChain):
    sweeps_with_held_priors = 0  # The search gives the states their shape before the first sweep.

    def update(self) -> None:
        number, offset = divmod(self.iteration, SWEEPS_BETWEEN_SEARCHES)
        if (
            offset == 0
            and self.iteration < SEARCHING_SHARE * self.num_warmup
            and self.corpus.num_documents >= LEAST_DOCUMENTS_PER_STATE * self.model.num_states
        ):
            search.run_round(self, number)
        super().update()


class BlockedGibbs(CompiledKernel):
    """Each sweep draws whole state paths with z summed out, then every z, then each learned prior.

    Warm-up also tries fresh starts, splits and merges, of states and of topics, and keeps what
    fits better. Each chain searches alone. After warm-up, every move is an exact Gibbs step.
    """

    chain_type = SearchingChain
