"""Timings taken in turn, so that a noisy machine treats every contestant alike."""

import time
from typing import NamedTuple

import numpy as np


class Row(NamedTuple):
    """A cost for sttm and for what it is compared with."""

    measure: str
    corpus: str
    ours: float
    other: float
    unit: str

    def __str__(self):
        costs = " | ".join(f"{cost:,.{2 if cost < 10 else 0}f}" for cost in (self.ours, self.other))
        ratio = self.other / self.ours
        return f"| {self.measure} | {self.corpus} | {costs} | {self.unit} | {ratio:.2f} |"


def side_by_side(*steps, repeats=5):
    """The median seconds of each step."""
    seconds = np.empty((repeats, len(steps)))
    for repeat, number in np.ndindex(seconds.shape):
        began = time.perf_counter()
        steps[number]()
        seconds[repeat, number] = time.perf_counter() - began
    return np.median(seconds, axis=0)
