"""Sharded chains against enumeration, each with a false-alarm rate of 1e-5."""

import json
import os
import socket
import subprocess
import sys
from math import prod
from pathlib import Path

import pytest

from sttm import STTM, Corpus
from sttm.validation import exact_posterior, judge_draws

WORKER = Path(__file__).with_name("sharded_worker.py")


def run_workers(folder, *addresses):
    # The workers talk to each other directly, never through a proxy.
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    outputs = [folder / f"{number}.json" for number in range(len(addresses))]
    workers = [
        subprocess.Popen([sys.executable, WORKER, out, *map(str, address)], env=environment)
        for out, address in zip(outputs, addresses, strict=True)
    ]
    try:
        assert [worker.wait(timeout=300) for worker in workers] == [0] * len(workers)
    finally:
        for worker in workers:
            worker.kill()
    return [json.loads(out.read_text()) for out in outputs]


def check(result):
    model = STTM(2, 2, alpha=0.5, beta=0.5, gamma=1)
    posterior = exact_posterior(model, Corpus.from_ids(result["corpus"], 3))
    for name, draws in result["runs"].items():
        report = judge_draws(posterior, draws)
        assert report.ok, (name, report)
    # Only the three count tables cross: (S + 1) x S, S x K and K x V integers.
    assert all(array.startswith("s32") for array in result["crossings"])
    assert sorted(prod(json.loads(array[3:])) for array in result["crossings"]) == [4, 6, 6]


@pytest.mark.slow
def test_two_devices(tmp_path):
    (result,) = run_workers(tmp_path, ())
    assert len(result["runs"]) == 3
    check(result)


@pytest.mark.slow
def test_two_processes_on_loopback(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    first, second = run_workers(tmp_path, (0, port), (1, port))
    assert first == second
    check(first)
