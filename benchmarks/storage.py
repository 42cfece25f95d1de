"""Peak memory of a fit with default storage, beside its estimate, on copies of a corpus.

python -m benchmarks.storage CORPUS.csv.gz [--copies 10] [--warmup N --samples N]
"""

import resource
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from sttm import STTM, defaults, fit, read_corpus
from sttm.run.memory import estimate


@click.command()
@click.argument("path", type=click.Path(exists=True))
@click.option("--copies", default=10)
@click.option("--warmup", default=defaults.NUM_WARMUP)
@click.option("--samples", default=defaults.NUM_SAMPLES)
def main(path, copies, warmup, samples):
    def report(step):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(
            f"{step:14}{peak / 1e9:6.2f} GB at the peak{time.process_time():8.1f} CPU s", flush=True
        )

    one = read_corpus(path)
    corpus = one.select(np.tile(np.arange(one.num_sequences), copies))
    print(corpus)
    report("reading")
    result = fit(STTM(20, 50), corpus, num_warmup=warmup, num_samples=samples, workers=2)
    report("sampling")
    for step in (result.diagnose, result.states, result.state_summary, result.typical_documents):
        step()
        report(step.__name__)
    with tempfile.TemporaryDirectory() as folder:
        result.save(Path(folder) / "fit.nc")
        report("saving")
        print(f"The file has {(Path(folder) / 'fit.nc').stat().st_size / 1e9:.2f} GB.")
    print(f"The estimate was {sum(estimate(result.recorder, 2).values()) / 1e9:.2f} GB.")


if __name__ == "__main__":
    main()
