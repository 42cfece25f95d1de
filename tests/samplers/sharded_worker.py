"""Run by test_sharding.py, because JAX fixes its devices once in the life of a process.

sharded_worker.py OUT            two CPU devices in one process
sharded_worker.py OUT RANK PORT  one of two processes, on loopback
"""

import json
import re
import sys
from functools import partial

import jax
import numpy as np
import pytest
from numpyro.infer import MCMC

import sttm
from sttm.samplers import UncollapsedGibbs
from sttm.samplers.uncollapsed import chain as uncollapsed_chain

# Two sequences are alike, so shards that shared their random numbers would draw them alike.
CORPUS = sttm.Corpus.from_ids([[[0, 1], [], [2]], [[0, 1], [], [2]], [[1]]], 3)
MODEL = sttm.STTM(2, 2, alpha=0.5, beta=0.5, gamma=1)
LOOPBACK = "127.0.0.1"


def join(rank, port):
    # JAX has no option for the address of its CPU collectives, and would use the host's name.
    from jax._src.lib import _jax

    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname=LOOPBACK)
    jax.distributed.initialize(
        coordinator_address=f"{LOOPBACK}:{port}",
        coordinator_bind_address=f"{LOOPBACK}:{port}",
        num_processes=2,
        process_id=rank,
        local_device_ids=[0],
        cluster_detection_method="deactivate",
        initialization_timeout=120,
    )


def step_chains(kernel):
    s = np.empty((2, 600, CORPUS.num_documents), int)
    for seed, rows in enumerate(s):
        chain = kernel.start(CORPUS, seed, 0)
        for _ in range(20):
            chain.sweep()
        for row in rows:
            chain.sweep()
            row[:] = chain.states()
    restored = kernel.restore(CORPUS, chain.snapshot())
    np.testing.assert_equal(tuple(restored.counts()), tuple(chain.counts()))
    for _ in range(3):
        chain.sweep()
        restored.sweep()
    np.testing.assert_equal(restored.snapshot(), chain.snapshot())
    return {"s": s}, chain


def crossings(chain):
    """The type of every array that a compiled sweep passes between devices."""
    with jax.enable_x64(True):
        arguments = (
            np.zeros(3, np.uint32),
            chain._counts,
            chain._priors,
            True,
            chain._sharded.shards,
        )
        program = uncollapsed_chain._advance.lower(chain._spec, *arguments).compile().as_text()
    pattern = r"= (.*?) (?:all-\w+|all-to-all|collective-\w+|reduce-scatter)(?:-start)?\("
    return sorted(re.findall(r"\w+\[[\d,]*\]", " ".join(re.findall(pattern, program))))


def under_mcmc(kernel, chain_method):
    mcmc = MCMC(
        kernel,
        num_warmup=50,
        num_samples=2_000,
        num_chains=2,
        chain_method=chain_method,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), CORPUS)
    return mcmc.get_samples(group_by_chain=True)


def main(out, *address):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1 if address else 2)
    if address:
        join(*map(int, address))
    assert len(jax.devices()) == 2
    sharded = UncollapsedGibbs(MODEL, keep=("s", "z"), devices=jax.devices())
    draws, chain = step_chains(sharded)
    runs = {"chains": draws}
    with pytest.raises(sttm.InputError, match="one host" if address else "sequential"):
        under_mcmc(sharded, "sequential" if address else "parallel")
    if not address:
        runs["sharded MCMC"] = under_mcmc(sharded, "sequential")
        runs["parallel MCMC"] = under_mcmc(UncollapsedGibbs(MODEL, keep=("s", "z")), "parallel")
    result = {
        "corpus": CORPUS.to_ids(),
        "crossings": crossings(chain),
        "runs": jax.tree.map(lambda array: array.tolist(), runs),
    }
    with open(out, "w") as file:
        json.dump(result, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
