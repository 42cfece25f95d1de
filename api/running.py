"""Chains on threads. Each has its own random stream, so the number of threads changes no draw."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from threading import Event

from tqdm.auto import tqdm

from sttm import samplers
from sttm.defaults import SAMPLERS
from sttm.recording import Recorder
from sttm.samplers.chain import Chain, Sampler
from sttm.storage import Record

_REFRESH_SECONDS = 0.2


class Runner:
    """Brings records up to the planned number of sweeps."""

    def __init__(self, recorder: Recorder, records: list[Record], workers: int) -> None:
        self.recorder, self.records, self.workers = recorder, records, workers
        self.sampler: Sampler = getattr(samplers, SAMPLERS[recorder.plan.sampler])(recorder.model)
        self.live: dict[int, Chain] = {}

    def run(self, bar: tqdm, checkpoint: Callable[[], None] | None, interval: float) -> None:
        """Finish the plan, calling `checkpoint` every `interval` seconds and on Ctrl-C."""
        planned = len(self.records) * self.recorder.plan.num_sweeps
        bar.total = planned
        while self._sweeps_done() < planned:
            try:
                self._run_for(interval if checkpoint else float("inf"), bar)
            except KeyboardInterrupt:
                if checkpoint:
                    checkpoint()
                raise
            if checkpoint and self._sweeps_done() < planned:
                checkpoint()

    def _sweeps_done(self) -> int:
        return sum(record.num_sweeps for record in self.records)

    def _run_for(self, seconds: float, bar: tqdm) -> None:
        """Return, or raise, only when every thread has stopped between two sweeps."""
        stop, deadline = Event(), time.monotonic() + seconds
        with ThreadPoolExecutor(self.workers, "sttm-chain") as pool:
            try:
                running = {pool.submit(self._advance, n, stop) for n in range(len(self.records))}
                while running:
                    timeout = min(_REFRESH_SECONDS, seconds)
                    ended, running = wait(running, timeout, FIRST_EXCEPTION)
                    for task in ended:
                        task.result()
                    bar.update(self._sweeps_done() - bar.n)
                    if time.monotonic() > deadline:
                        stop.set()
            finally:
                stop.set()

    def _advance(self, number: int, stop: Event) -> None:
        record, plan, corpus = self.records[number], self.recorder.plan, self.recorder.corpus
        if stop.is_set() or record.num_sweeps == plan.num_sweeps:
            return
        if number in self.live:
            chain = self.live.pop(number)
        elif record.snapshot is None:
            chain = self.sampler.start(corpus, plan.chain_seed(number), plan.num_warmup)
        else:
            chain = self.sampler.restore(corpus, record.snapshot)
        while record.num_sweeps < plan.num_sweeps:
            chain.sweep()
            if record.num_sweeps >= plan.num_warmup:
                self.recorder.record(chain, number, record.num_sweeps - plan.num_warmup, record)
            record.num_sweeps += 1
            if stop.is_set():
                break
        record.snapshot = chain.snapshot()
        if record.num_sweeps < plan.num_sweeps:
            self.live[number] = chain
