"""sttm against itself: more cores, another interface, more data. Each function yields rows."""

from functools import partial

import jax
import numpy as np
from numpyro.infer import MCMC

import sttm
from benchmarks import protocol
from benchmarks.timing import Row, mean_sweeps, side_by_side
from sttm.samplers import BlockedGibbs, UncollapsedGibbs

MODEL = sttm.STTM(protocol.STATES, 50)


def _sweeps(corpus):
    """Enough for a few seconds."""
    return max(50, 60_000_000 // corpus.num_tokens)


def two_cores(name, corpus):
    fits = {}

    def run(workers):
        lengths = dict.fromkeys(("num_warmup", "num_samples"), _sweeps(corpus) // 2)
        fits[workers] = sttm.fit(
            MODEL, corpus, num_chains=2, workers=workers, progress=False, **lengths
        )

    two, one = side_by_side(partial(run, 2), partial(run, 1), repeats=3)
    np.testing.assert_array_equal(*(fit.to_arviz().posterior["log_joint"] for fit in fits.values()))
    yield Row("Two chains on two cores, against one", name, two, one, "s")


def under_numpyro(name, corpus):
    """MCMC's time includes tracing and compiling its loop, as a user's does."""
    options = {"num_chains": 1, "num_warmup": 50, "num_samples": 2 * _sweeps(corpus)}

    def run():
        mcmc = MCMC(BlockedGibbs(MODEL), progress_bar=False, **options)
        mcmc.run(jax.random.key(0), corpus)
        jax.block_until_ready(mcmc.get_samples())

    direct = partial(sttm.fit, MODEL, corpus, keep=("s",), progress=False, **options)
    yield Row("Under MCMC, against sttm.fit", name, *side_by_side(run, direct, repeats=3), "s")


def ten_times_the_data(name, corpus):
    larger = corpus.select(np.tile(np.arange(corpus.num_sequences), 10))
    chains = [BlockedGibbs(MODEL).start(each, 0, 1) for each in (larger, corpus)]
    seconds = mean_sweeps(*chains, repeats=3)
    costs = 1e9 * seconds / [larger.num_tokens, corpus.num_tokens]
    yield Row("Default sweep on ten copies, against one", name, *costs, "ns a token")


def on_the_device(name, corpus):
    """UncollapsedGibbs on JAX's default device, against the default sampler on one core."""
    for copies in (1, 10):
        larger = corpus.select(np.tile(np.arange(corpus.num_sequences), copies))
        for topics in (50, 200):
            model = sttm.STTM(protocol.STATES, topics)
            default = BlockedGibbs(model).start(larger, 0, 1)
            for _ in range(20):
                default.sweep()
            chain = UncollapsedGibbs(model).start(larger, 0, 0, default.configuration())
            chain.sweep()
            costs = 1e3 * mean_sweeps(chain, default, repeats=1)
            measure = f"Uncollapsed on {jax.devices()[0].device_kind}, K {topics}"
            yield Row(measure, f"{name} x {copies}", *costs, "ms a sweep")
