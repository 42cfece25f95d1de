"""Geweke's joint distribution test, on independent replicates so that its p-values are exact."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom

from sttm.model.errors import require_count

from .rounds import SamplerReport, SamplerUnderTest, Tally, run_rounds

_LEVELS = np.array([0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])


def check_joint(
    subject: SamplerUnderTest,
    *,
    num_replicates: int = 1_000,
    num_steps: int = 2,
    num_cycles: int = 2,
    false_alarm_rate: float = 1e-5,
    seed: int = 0,
) -> SamplerReport:
    """Geweke's test: do the sampler's steps leave the joint distribution as it was?

    Each replicate starts from its own draw of latent and data, and goes through `num_cycles`
    cycles: fresh data given the latent, then `num_steps` steps of the sampler. If the steps leave
    the posterior invariant, the replicates are independent draws from the joint however slowly the
    sampler mixes, so the false-alarm rate is a strict bound. For the same reason, a sampler that
    never moves passes; `check_calibration` catches that.
    """
    require_count("num_steps", num_steps)
    require_count("num_cycles", num_cycles)
    generator = np.random.default_rng(seed)

    def through_the_sampler() -> tuple[Any, Any]:
        latent, data = subject.simulate(generator)
        for cycle in range(num_cycles):
            if cycle and subject.resimulate is not None:
                data = subject.resimulate(latent, data, generator)
            latent = subject.advance(latent, data, num_steps, generator)
        return latent, data

    def replicate(size: int) -> list[Any]:
        rows = [subject.statistics(*through_the_sampler()) for _ in range(size)]
        return rows + [subject.statistics(*subject.simulate(generator)) for _ in range(size)]

    meaning = "The sampler does not leave the posterior invariant."
    method = "Geweke's joint test"
    return run_rounds(method, meaning, replicate, _tally, num_replicates, false_alarm_rate)


def _tally(pooled: NDArray[np.float64]) -> Tally:
    """Given the pooled values, the first half is a random half of them, ties and all."""
    size = len(pooled) // 2
    values, repeats = np.unique(pooled, return_counts=True)
    under = np.cumsum(repeats)[:-1]
    points = np.unique(np.abs(under / len(pooled) - _LEVELS[:, None]).argmin(axis=1))
    counts = (pooled[:size] <= values[points, None]).sum(axis=1)
    return Tally(counts, hypergeom(len(pooled), under[points], size))
