"""Simulation-based calibration: the truth must rank uniformly among a sampler's draws."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from sttm.model.errors import require_count
from sttm.validation.sequential import SamplerReport, Tally, as_columns, run_rounds
from sttm.validation.subject import SamplerUnderTest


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

    def one_round(size: int) -> dict[str, Tally]:
        rows = []
        for _ in range(size):
            truth, data = subject.simulate(generator)
            rows.append(subject.statistics(truth, data))
            for _ in range(num_draws):
                draw = subject.advance(None, data, num_steps, generator)
                rows.append(subject.statistics(draw, data))
        return {
            name: _tally(values.reshape(size, num_draws + 1), generator)
            for name, values in as_columns(rows).items()
            if values.min() < values.max()
        }

    meaning = (
        f"After {num_steps:,} steps the draws are not from the posterior: the sampler is wrong, "
        "or needs more steps. If check_joint passes, try more."
    )
    return run_rounds(
        "Simulation-based calibration", meaning, one_round, num_replicates, false_alarm_rate
    )


def _tally(values: NDArray[np.float64], generator: np.random.Generator) -> Tally:
    """Count the ranks of each row's first value, the truth, among the rest."""
    truth, draws = values[:, :1], values[:, 1:]
    ranks = (draws < truth).sum(axis=1) + generator.integers((draws == truth).sum(axis=1) + 1)
    points = np.arange(draws.shape[1])
    counts = (ranks <= points[:, None]).sum(axis=1)
    return Tally(counts, binom(len(values), (points + 1) / values.shape[1]))
