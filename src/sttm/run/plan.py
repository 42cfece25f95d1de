"""What a run was asked to do. With the model and the corpus, this decides every draw."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from sttm.model.errors import InputError, require_count

from ..defaults import SAMPLERS

MAX_CHAINS = 256
MAX_RUNS = 16_384
MAX_SWEEPS = 10**8


@dataclass(frozen=True)
class Plan:
    """The arguments of a run.

    Attributes:
        num_draws: Sweeps of each chain after its warm-up.
        num_dropped: How many of the first of those were drifting, and so count as warm-up.
        max_draws: How far the run may extend itself, or None if it is not to.
        max_seconds: The time by which an extension must be expected to end.
        num_runs: Short runs to pool if the chains find different states, or None to choose.
    """

    sampler: str
    num_chains: int
    num_warmup: int
    num_draws: int
    seed: int
    keep: tuple[str, ...] = ()
    num_dropped: int = 0
    max_draws: int | None = None
    max_seconds: float | None = None
    num_runs: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.sampler, str) or self.sampler not in SAMPLERS:
            raise InputError(f"sampler must be one of {', '.join(SAMPLERS)}, not {self.sampler!r}.")
        checked = {
            "num_chains": require_count("num_chains", self.num_chains, most=MAX_CHAINS),
            "num_warmup": require_count("num_warmup", self.num_warmup, 0, MAX_SWEEPS),
            "num_draws": require_count("num_samples", self.num_draws, most=MAX_SWEEPS),
            "seed": require_count("seed", self.seed, 0),
            "keep": tuple(dict.fromkeys(self.keep)),
        }
        if self.max_draws is not None:
            checked["max_draws"] = require_count("max_samples", self.max_draws, most=MAX_SWEEPS)
        if self.max_seconds is not None:
            checked["max_seconds"] = require_seconds("max_seconds", self.max_seconds)
        if self.num_runs is not None:
            checked["num_runs"] = require_count("num_runs", self.num_runs, 0, MAX_RUNS)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def num_sweeps(self) -> int:
        return self.num_warmup + self.num_draws

    def chain_seed(self, chain: int) -> int:
        """A seed below 2^63 that depends on neither the number of chains nor that of workers."""
        entropy = np.random.SeedSequence(self.seed, spawn_key=(chain,))
        return int(entropy.generate_state(1, np.uint64)[0]) >> 1


class ShortRunPlan(Plan):
    """Here a chain is a batch of short runs, and a draw is where one of them ends."""

    def chain_seed(self, chain: int) -> int:
        return super().chain_seed(MAX_CHAINS + chain)


def require_seconds(name: str, value: object) -> float:
    if not (isinstance(value, Real) and float(value) > 0):
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)
