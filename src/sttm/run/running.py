"""Chains on threads. Each has its own random stream, so the number of threads changes no draw."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import replace
from threading import Event
from typing import Any

from tqdm import tqdm

from sttm.model.numerics.compiling import before_compiling
from sttm.samplers.chain import TabledChain
from sttm.samplers.warmup.short_run import ShortRuns

from .. import samplers
from ..defaults import SAMPLERS
from .plan import ShortRunPlan
from .recording import Recorder
from .storage import Record

_REFRESH_SECONDS = 0.2


def kernel_for(recorder: Recorder) -> Any:
    if isinstance(recorder.plan, ShortRunPlan):
        return ShortRuns(recorder.model)
    return getattr(samplers, SAMPLERS[recorder.plan.sampler])(recorder.model)


class Runner:
    """Brings records up to the planned number of sweeps, and calls `poll` where it may raise."""

    def __init__(
        self, recorder: Recorder, records: list[Record], workers: int, poll: Callable[[], None]
    ) -> None:
        self.recorder, self.records, self.workers, self.poll = recorder, records, workers, poll
        self.is_short = isinstance(recorder.plan, ShortRunPlan)
        self.sampler = kernel_for(recorder)
        self.abandoned = False
        self.live: dict[int, TabledChain] = {}
        self.sweeps = [record.num_sweeps for record in records]

    def run(self, bar: tqdm, checkpoint: Callable[[], None], interval: float) -> None:
        """Finish the plan, calling `checkpoint` every `interval` seconds."""
        bar.total = len(self.records) * self.recorder.plan.num_sweeps
        while True:
            self._run_for(interval, bar)
            if sum(self.sweeps) == bar.total:
                return
            checkpoint()

    def _run_for(self, seconds: float, bar: tqdm) -> None:
        """Sweep until the time is up or something is raised, and then stop between two sweeps."""
        stop, deadline = Event(), time.monotonic() + seconds
        self.poll()
        with ThreadPoolExecutor(self.workers, "sttm-chain") as pool:
            try:
                running = {pool.submit(self._advance, n, stop) for n in range(len(self.records))}
                while running:
                    ended, running = wait(running, min(_REFRESH_SECONDS, seconds), FIRST_EXCEPTION)
                    for task in ended:
                        task.result()
                    self.poll()
                    bar.update(sum(self.sweeps) - bar.n)
                    if time.monotonic() > deadline:
                        stop.set()
            except BaseException:
                self.abandoned = True
                raise
            finally:
                stop.set()

    def _advance(self, number: int, stop: Event) -> None:
        record, plan, corpus = self.records[number], self.recorder.plan, self.recorder.corpus
        if stop.is_set() or record.num_sweeps == plan.num_sweeps:
            return

        def give_up_if_stopped() -> None:
            if self.abandoned and self.sweeps[number] == record.num_sweeps:
                raise CancelledError

        # A first sweep compiles for many seconds. The record is whole without it.
        with before_compiling.set(give_up_if_stopped):
            if number in self.live:
                chain = self.live.pop(number)
            elif record.snapshot is None:
                chain = self.sampler.start(corpus, plan.chain_seed(number), plan.num_warmup)
            else:
                chain = self.sampler.restore(corpus, record.snapshot)
            for sweep in range(record.num_sweeps, plan.num_sweeps):
                chain.sweep()
                if sweep >= plan.num_warmup:
                    self.recorder.record(chain, number, sweep - plan.num_warmup, record)
                self.sweeps[number] = sweep + 1
                if stop.is_set():
                    break
        if goes_on := self.sweeps[number] < plan.num_sweeps:
            self.live[number] = chain
        snapshot = chain.snapshot() if goes_on or not self.is_short else None
        # The record is replaced in one step, so that a save at any moment is consistent.
        self.records[number] = replace(record, num_sweeps=self.sweeps[number], snapshot=snapshot)
