"""The update of learned priors, with their Dirichlet rows integrated out."""

import math

from sttm.model.numerics.compiling import compiled, inlined
from sttm.model.numerics.dirichlet import Tally, log_evidence, log_hyperprior, tally
from sttm.model.numerics.variates import Stream, uniform

from .chain import CountedChain


def update_priors(chain: CountedChain) -> None:
    """Draw each learned prior given s and z."""
    counts, priors = chain.tables(), chain.concentrations
    table_of = {table.prior: table.name for table in chain.model.tables}
    for name in chain.model.learned_priors:
        priors[name] = slice_step(tally(counts[table_of[name]]), priors[name], chain.stream)


def update_priors_once_settled(chain: CountedChain) -> None:
    """The same from the middle of warm-up on, by when the states have taken shape."""
    if chain.iteration >= chain.num_warmup // 2:
        update_priors(chain)


@compiled
def slice_step(table: Tally, prior: float, stream: Stream) -> float:
    """One slice-sampling step (Neal, 2003) on log(prior)."""
    # About four standard deviations. It may depend on the counts, but not on the prior.
    cells = 2
    for repeats in table.repeats:
        cells += repeats
    width = 6 / math.sqrt(cells)
    current = math.log(prior)
    level = _log_density(table, current) + math.log(uniform(stream))
    low = current - width * uniform(stream)
    high = low + width
    while _log_density(table, low) > level:
        low -= width
    while _log_density(table, high) > level:
        high += width
    while True:
        proposal = low + (high - low) * uniform(stream)
        if _log_density(table, proposal) >= level:
            return math.exp(proposal)
        if proposal < current:
            low = proposal
        else:
            high = proposal


@inlined
def _log_density(table: Tally, log_prior: float) -> float:
    return log_hyperprior(log_prior) + log_evidence(table, math.exp(log_prior))
