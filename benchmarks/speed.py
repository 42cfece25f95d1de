"""sttm and its peers side by side, in one run. Needs the `peers` extra.

python -m benchmarks.speed [CORPUS.csv.gz ...] [--only tomotopy --only nuts ...]

A freshly simulated corpus is always included. hmmlearn runs on the first corpus named.
"""

from pathlib import Path

import click
import numpy as np

import sttm
from benchmarks import peers, protocol, scaling

ON_EACH_CORPUS = {
    "tomotopy": peers.against_tomotopy,
    "dynamax": peers.against_dynamax,
    "cores": scaling.two_cores,
    "mcmc": scaling.under_numpyro,
    "size": scaling.ten_times_the_data,
    "device": scaling.on_the_device,
}
MEASURES = [*ON_EACH_CORPUS, "hmmlearn", "nuts"]


def simulated(seed):
    generator = np.random.default_rng(seed)
    lengths = 1 + generator.poisson(39, 800)
    return sttm.simulate(
        sttm.STTM(protocol.STATES, 50, alpha=0.1, beta=0.02, gamma=0.3),
        num_words=5_000,
        num_sequences=len(lengths),
        sequence_length=lengths,
        document_length=generator.poisson(10, lengths.sum()),
        seed=generator,
    ).corpus


def rows(paths, measures, seed):
    names = [Path(path).name.split(".")[0] for path in paths]
    corpora = dict(zip(names, map(sttm.read_corpus, paths), strict=True))
    corpora["simulated"] = simulated(seed)
    for measure in measures:
        if measure == "nuts":
            yield from peers.against_nuts()
        elif measure == "hmmlearn" and paths:
            yield from peers.against_hmmlearn(names[0], paths[0])
        elif measure in ON_EACH_CORPUS:
            for name, corpus in corpora.items():
                yield from ON_EACH_CORPUS[measure](name, corpus)


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, type=click.Path(exists=True))
@click.option("--only", multiple=True, type=click.Choice(MEASURES))
@click.option("--seed", default=0, help="For the simulated corpus.")
def main(paths, only, seed):
    protocol.load_compiled_code()
    print("| Measure | Corpus | sttm | Other | Unit | Times as fast |\n|---|---|--:|--:|---|--:|")
    for row in rows(paths, only or MEASURES, seed):
        print(row, flush=True)


if __name__ == "__main__":
    main()
