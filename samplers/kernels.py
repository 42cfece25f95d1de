"""The kernels that work on count tables. The sweep of each is a list of moves."""

from sttm.model.numerics.variates import spawn_generator

from . import reference
from .blocked.block_draw import draw_block_when_due
from .blocked.glide import glide_now_and_then
from .collapsed.state_pass import update_states
from .collapsed.topic_pass import update_topics
from .counted.chain import CountedChain
from .counted.kernel import CountedKernel
from .counted.prior_update import update_priors, update_priors_once_settled
from .warmup.search import search_in_warmup


def reference_sweep(chain: CountedChain) -> None:
    place = chain.configuration()
    generator = spawn_generator(chain.stream)
    reference.sweep(chain.corpus, place.s, place.z, chain.counts(), place.priors, generator)
    chain.move_to(place)


class ReferenceGibbs(CountedKernel):
    """The sweep of `CollapsedGibbs` in plain NumPy, to read and to step through in a debugger.

    It is `sttm.samplers.reference`, and is far too slow for a real corpus.
    """

    moves = (reference_sweep, update_priors_once_settled)


class CollapsedGibbs(CountedKernel):
    """Each sweep draws every s, then every z, then each learned prior, from its conditional.

    pi, theta and phi are integrated out. A document's topics hold its state in place, so this
    mixes slowly on real text; `BlockedGibbs` has the same posterior and mixes faster.
    """

    moves = (update_states, update_topics, update_priors_once_settled)


class BlockedGibbs(CountedKernel):
    """Each sweep draws whole state paths with z summed out, then every z, then each learned prior.

    Every few sweeps, Hamiltonian Monte Carlo moves theta and phi together, also with z summed out.
    Warm-up also tries fresh starts, splits and merges, of states and of topics, and keeps what
    fits better. Each chain searches alone. After warm-up, every move is exact.
    """

    moves = (
        search_in_warmup,
        draw_block_when_due,
        glide_now_and_then,
        update_topics,
        update_priors,
    )
    takes_all_parts = True
