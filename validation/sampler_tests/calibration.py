"""Simulation-based calibration: the truth must rank uniformly among a sampler's draws."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from sttm.model.errors import require_count

from .rounds import SamplerReport, SamplerUnderTest, Tally, run_rounds


def check_calibration(
    subject: SamplerUnderTest,
    *,
    num_replicates: int = 300,
    num_draws: int = 4,
    num_steps: int = 50,
    false_alarm_rate: float = 1e-5,
    seed: int = 0,
) -> SamplerReport:
    """Does the sampler, run for `num_steps` from its own start, return a posterior draw?

    Each replicate simulates data, and ranks the truth among `num_draws` draws, with ties broken at
    random. Each draw ends a chain of its own, because correlated draws from one chain would bend
    the ranks and void the false-alarm rate. A sampler that needs more steps fails, as it should.
    """
    require_count("num_draws", num_draws)
    require_count("num_steps", num_steps)
    generator = np.random.default_rng(seed)

    def replicate(size: int) -> list[Any]:
        rows = []
        for _ in range(size):
            truth, data = subject.simulate(generator)
            rows.append(subject.statistics(truth, data))
            for _ in range(num_draws):
                draw = subject.advance(None, data, num_steps, generator)
                rows.append(subject.statistics(draw, data))
        return rows

    def tally(column: NDArray[np.float64]) -> Tally:
        truth, draws = np.split(column.reshape(-1, num_draws + 1), [1], axis=1)
        ranks = (draws < truth).sum(axis=1) + generator.integers((draws == truth).sum(axis=1) + 1)
        points = np.arange(num_draws)
        counts = (ranks <= points[:, None]).sum(axis=1)
        return Tally(counts, binom(len(ranks), (points + 1) / (num_draws + 1)))

    meaning = (
        f"After {num_steps:,} steps the draws are not from the posterior: the sampler is wrong, "
        "or needs more steps. If check_joint passes, try more."
    )
    method = "Simulation-based calibration"
    return run_rounds(method, meaning, replicate, tally, num_replicates, false_alarm_rate)
