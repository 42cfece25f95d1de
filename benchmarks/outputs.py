"""What `sttm fit` spends on everything but sampling, step by step.

python -m benchmarks.outputs CORPUS.csv.gz [--states 20 --topics 30] [--warmup N --samples N]
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sttm import STTM, defaults, fit, read_corpus, write_csv, write_report
from sttm.cli.folder import TABLES
from sttm.validation.convergence import load_arviz


@click.command()
@click.argument("path", type=click.Path(exists=True))
@click.option("--states", default=20)
@click.option("--topics", default=30)
@click.option("--warmup", default=defaults.NUM_WARMUP)
@click.option("--samples", default=defaults.NUM_SAMPLES)
def main(path: str, states: int, topics: int, warmup: int, samples: int) -> None:
    walls = {}

    def timed(name: str, step: Callable[[], Any]) -> Any:
        wall, cpu = time.perf_counter(), time.process_time()
        value = step()
        walls[name] = time.perf_counter() - wall
        print(f"{name:12}{walls[name]:8.2f} s{time.process_time() - cpu:8.2f} CPU s", flush=True)
        return value

    load_arviz()  # Imports are left out, as they are from the sampling.
    corpus = timed("reading", lambda: read_corpus(path))
    model = STTM(states, topics)
    result = timed("sampling", lambda: fit(model, corpus, num_warmup=warmup, num_samples=samples))
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        timed("diagnostics", result.diagnose)
        timed("saving", lambda: result.save(out / "fit.nc"))
        timed("tables", lambda: [write_csv(getattr(result, n)(), out / n) for n in TABLES])
        timed("report", lambda: write_report(result, out / "report.html"))
    print(f"All but sampling: {1 - walls['sampling'] / sum(walls.values()):.1%} of the time.")


if __name__ == "__main__":
    main()
