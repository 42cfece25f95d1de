"""How often the verdict passes good runs and bad ones, on planted corpora.

python -m benchmarks.verdict [--corpora 20] [--first-seed 100]
"""

import click
import pandas as pd

from benchmarks.planted_corpora import planted, reached
from sttm import fit

# Without a warm-up, a chain neither searches nor has time to settle.
BAD_RUNS = {
    "stuck": {"sampler": "collapsed", "num_warmup": 300, "num_samples": 200},
    "drifting": {"num_warmup": 0, "num_samples": 150},
    "too short": {"num_warmup": 100, "num_samples": 20},
    "one chain": {"num_chains": 1},
}


@click.command()
@click.option("--corpora", default=20)
@click.option("--first-seed", default=100)
@click.option("--bad-runs/--no-bad-runs", default=True)
def main(corpora, first_seed, bad_runs):
    rows = []
    for seed in range(first_seed, first_seed + corpora):
        model, simulation = planted(seed)
        result = fit(model, simulation.corpus, seed=seed)
        found = reached(result, simulation)
        kind = "every chain in the mode" if all(found) else "a chain elsewhere"
        rows.append((f"default, {kind}", result.diagnose().status))
        print(
            f"seed {seed}, S {model.num_states}, K {model.num_topics}: {sum(found)} of "
            f"{len(found)} in the mode, {result.num_samples} draws. {result.diagnose().verdict}",
            flush=True,
        )
        for kind, options in BAD_RUNS.items() if bad_runs else ():
            rows.append(
                (kind, fit(model, simulation.corpus, seed=seed, **options).diagnose().status)
            )
    table = pd.DataFrame(rows, columns=["run", "status"])
    print(pd.crosstab(table["run"], table["status"], margins=True).to_string())


if __name__ == "__main__":
    main()
