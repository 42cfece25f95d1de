"""How many planted corpora with K from S to 2S converge within a budget of draws.

python -m benchmarks.topics [--corpora 20] [--first-seed 100] [--no-glides]
"""

import time

import click

from benchmarks.planted_corpora import planted_topics
from sttm import fit
from sttm.samplers import BlockedGibbs
from sttm.samplers.blocked.glide import glide_now_and_then


@click.command()
@click.option("--corpora", default=20)
@click.option("--first-seed", default=100)
@click.option("--max-samples", default=8000)
@click.option("--workers", type=int)
@click.option("--glides/--no-glides", default=True)
def main(corpora, first_seed, max_samples, workers, glides):
    if not glides:
        BlockedGibbs.moves = tuple(m for m in BlockedGibbs.moves if m is not glide_now_and_then)
    converged = 0
    for seed in range(first_seed, first_seed + corpora):
        model, simulation = planted_topics(seed)
        began = time.process_time()
        result = fit(model, simulation.corpus, seed=seed, max_samples=max_samples, workers=workers)
        converged += result.diagnose().converged
        print(
            f"seed {seed}, S {model.num_states}, K {model.num_topics}: {result.num_samples} draws, "
            f"{time.process_time() - began:.0f} CPU-seconds. {result.diagnose().verdict}",
            flush=True,
        )
    print(f"{converged} of {corpora} converged.")


if __name__ == "__main__":
    main()
