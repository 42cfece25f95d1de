"""Whether a fit needs a pool of short runs, and of how many."""

import math
from collections.abc import Callable
from dataclasses import replace

from sttm.samplers.warmup.search import is_worth_searching
from sttm.validation.convergence.diagnosis import NO_STATES
from sttm.validation.convergence.verdict import CONVERGED

from .. import defaults
from ..results.fit import Fit
from .plan import ShortRunPlan
from .recording import Recorder, Run

# Each batch has a random stream of its own, so this is the most cores that a pool can use.
BATCHES = 16
LEAST_RUNS = 2 * BATCHES
# What a short run costs, in a chain's sweeps.
SWEEPS_A_RUN = 10


def planned(recorder: Recorder) -> Recorder | None:
    """The short runs that this fit will make if it needs them."""
    plan, runs = recorder.plan, recorder.plan.num_runs
    if runs is None:
        if plan.sampler != "blocked" or plan.num_chains < 2:
            return None
        if not is_worth_searching(recorder.model, recorder.corpus):
            return None
        # A shorter or a longer warm-up asks for less search or more, and so for as many runs.
        effort = plan.num_chains * plan.num_warmup / (defaults.NUM_CHAINS * defaults.NUM_WARMUP)
        most = min(defaults.MAX_DEFAULT_RUNS, defaults.MAX_RUN_BYTES // recorder.bytes_each["full"])
        runs = min(int(effort * defaults.NUM_RUNS), max(most, LEAST_RUNS))
        if runs < LEAST_RUNS:
            return None
    if runs == 0:
        return None
    each = math.ceil(runs / BATCHES)
    return replace(recorder, plan=ShortRunPlan("blocked", BATCHES, 0, each, plan.seed))


def to_make(
    runs: Recorder | None, chains: Fit, earlier: Run | None, has_time_for: Callable[[int], bool]
) -> Run | None:
    """Room for the planned runs, holding any that were made before, if these chains need them."""
    if runs is None or not _are_needed(chains):
        return None
    if not (earlier or has_time_for(SWEEPS_A_RUN * BATCHES * runs.plan.num_draws)):
        return None
    run = Run(runs, list(map(runs.new_record, earlier.records if earlier else [None] * BATCHES)))
    run.share_states()  # Now, since memory that they have filled is seldom given back.
    return run


def _are_needed(chains_alone: Fit) -> bool:
    """They are unless most chains, the best among them, found the same states, or there are none.

    Short runs have no time to forget what they started with, and so would find states in noise.
    """
    pool = chains_alone.posterior.pool
    is_shared = len(pool.chains) > max(chains_alone.num_chains / 2, 1)
    if is_shared or pool.is_blank:
        return False
    return chains_alone.diagnose().status not in (CONVERGED, NO_STATES)
