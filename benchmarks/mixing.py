"""How good a fit is on a labelled corpus, and how soon it gets there.

python -m benchmarks.mixing quality CORPUS.csv.gz [--context speaker] [--sampler collapsed]
python -m benchmarks.mixing race CORPUS.csv.gz
"""

from itertools import combinations

import click
import numpy as np
from sklearn.metrics import adjusted_rand_score, v_measure_score

import sttm
from benchmarks import protocol
from sttm.samplers import CollapsedGibbs

corpus_path = click.argument("path", type=click.Path(exists=True))


@click.group()
def main():
    protocol.load_compiled_code()


@main.command()
@corpus_path
@click.option("--context")
@click.option("--sampler", default="blocked")
@click.option("--warmup", default=500)
@click.option("--samples", type=int)
@click.option("--seed", default=0)
def quality(path, context, sampler, warmup, samples, seed):
    """Held-out perplexity, V-measure against the labels, and agreement between chains."""
    training, held_out, labels = protocol.split(path, context)
    model = sttm.STTM(protocol.STATES, protocol.TOPICS)
    fit = sttm.fit(
        model, training, sampler=sampler, num_warmup=warmup, num_samples=samples, seed=seed
    )
    states = [fit.modal_states(chain) for chain in range(fit.num_chains)]
    figures = {
        "Perplexity": [
            protocol.perplexity(held_out, *fit.parameters(n)) for n in range(len(states))
        ],
        "V-measure": [v_measure_score(labels, s) for s in states],
        "Adjusted Rand index": [adjusted_rand_score(*pair) for pair in combinations(states, 2)],
    }
    print(f"{training}, {fit.num_samples} draws. {fit.diagnose().verdict}")
    for name, values in figures.items():
        print(f"{name}: {np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})")
    print(f"Perplexity by fit.score: {fit.score(held_out).perplexity:.1f}")


@main.command()
@corpus_path
@click.option("--seeds", default=3)
def race(path, seeds):
    """The default chain's time to the perplexity of 1,000 single-site sweeps."""
    training, held_out, _ = protocol.split(path)
    kernel = CollapsedGibbs(sttm.STTM(protocol.STATES, protocol.TOPICS))
    for seed in range(seeds):
        steps = protocol.trajectory(kernel, training, held_out, seed, 500, range(760, 1001, 10))
        *_, (slow, target) = steps
        fast = protocol.default_time_to(target, training, held_out, seed)
        print(
            f"Perplexity {target:.1f}: {slow:.2f} s against {fast:.2f} s, {slow / fast:.1f} times"
        )


if __name__ == "__main__":
    main()
