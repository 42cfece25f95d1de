"""Time and peak memory of reading a corpus, and of reading it repeated many times over.

python -m benchmarks.reading CORPUS.csv.gz [--copies 10]
"""

import csv
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click
import pandas as pd

from sttm import read_corpus


def measure(path: Path) -> str:
    start = time.process_time()
    corpus = read_corpus(path)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return f"{corpus!r}: {seconds:.2f} CPU s, peak {peak:,.0f} MB"


@click.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--copies", default=10)
def main(path: Path, copies: int) -> None:
    table = pd.read_csv(path, dtype=str, keep_default_na=False)[["sequence", "time", "text"]]
    with tempfile.TemporaryDirectory() as folder:
        with (large := Path(folder, "large.csv")).open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(table.columns)
            for copy in range(copies):
                writer.writerows(table.assign(sequence=table["sequence"] + f"-{copy}").to_numpy())
        # A fresh process for each file, since a peak never falls.
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            print(*pool.map(measure, [path, large]), sep="\n")


if __name__ == "__main__":
    main()
