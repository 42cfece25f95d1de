"""`DerivedGibbs` on LDA's plain declaration, against tomotopy and NumPyro's `DiscreteGibbs`.

    python -m benchmarks.derived swda.csv.gz abstracts.csv.gz

Ours is timed through `MCMC.run`, reading and counting included, once its loop is compiled.
"""

import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC

import sttm
from benchmarks.timing import Row, side_by_side
from sttm.samplers import DerivedGibbs

TOPICS, ALPHA, BETA = 50, 0.1, 0.01
BURN_IN, SWEEPS = 100, 100


def lda(words, documents):
    with numpyro.plate("document", documents.max() + 1):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(TOPICS, ALPHA)))
    with numpyro.plate("topic", TOPICS):
        phi = numpyro.sample("phi", dist.Dirichlet(jnp.full(words.max() + 1, BETA)))
    with numpyro.plate("token", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[documents]))
        numpyro.sample("w", dist.Categorical(phi[z]), obs=words)


def sweeping(*data):
    """A function that makes SWEEPS more sweeps of a chain that has burnt in."""
    mcmc = MCMC(
        DerivedGibbs(lda),
        num_warmup=BURN_IN,
        num_samples=SWEEPS,
        thinning=SWEEPS,
        progress_bar=False,
    )
    mcmc.warmup(jax.random.key(0), *data)

    def run():
        mcmc.run(jax.random.key(1), *data)
        jax.block_until_ready(mcmc.get_samples())

    run()
    return run


def against_tomotopy(name, corpus):
    import tomotopy

    for unit, documents in (
        ("lines", corpus.token_documents),
        ("sequences", corpus.document_sequences[corpus.token_documents]),
    ):
        documents = np.unique(documents, return_inverse=True)[1]
        peer = tomotopy.LDAModel(k=TOPICS, alpha=ALPHA, eta=BETA, seed=0)
        peer.optim_interval = 0
        for words in np.split(corpus.words, np.flatnonzero(np.diff(documents)) + 1):
            peer.add_doc([corpus.vocabulary[word] for word in words])
        peer.train(BURN_IN, workers=1)
        seconds = side_by_side(
            sweeping(corpus.words, documents),
            lambda peer=peer: peer.train(SWEEPS, workers=1),
            repeats=3,
        )
        yield Row(
            f"Against tomotopy, with {unit} as documents",
            name,
            *seconds * 1e9 / SWEEPS / corpus.num_tokens,
            "ns a token",
        )


def against_discrete_gibbs(name, corpus, tokens=10_000):
    """The peer is given theta and phi, and only draws z, which is the least that it can do.

    It takes minutes a sweep, so it is timed on a few variables, each of which costs it the same.
    """
    from numpyro.infer.hmc_gibbs import _discrete_gibbs_proposal
    from numpyro.infer.util import log_density

    words, documents = (
        np.unique(x[:tokens], return_inverse=True)[1]
        for x in (corpus.words, corpus.token_documents)
    )
    fixed = numpyro.handlers.trace(numpyro.handlers.seed(lda, 0)).get_trace(words, documents)
    values = {site: fixed[site]["value"] for site in ("theta", "phi")}

    def energy(discrete):
        return -log_density(lda, (words, documents), {}, values | discrete)[0]

    @jax.jit
    def update(key, z, index):
        return _discrete_gibbs_proposal(key, {"z": z}, energy({"z": z}), energy, index, TOPICS)[1][
            "z"
        ]

    z, timed = fixed["z"]["value"], 5
    update(jax.random.key(0), z, 0).block_until_ready()
    ours, peer = side_by_side(
        sweeping(words, documents),
        lambda: [update(jax.random.key(n), z, n).block_until_ready() for n in range(timed)],
        repeats=3,
    )
    yield Row(
        f"Against DiscreteGibbs, {tokens:,} tokens",
        name,
        1e9 * ours / SWEEPS / tokens,
        1e9 * peer / timed,
        "ns a token",
    )


def first_use(name, corpus):
    """Must run before anything else is compiled."""
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import numpyro, arviz"], check=True, capture_output=True)
    imports, began = time.perf_counter() - began, time.perf_counter()
    sttm.derive(lda, corpus.words, corpus.token_documents)
    mcmc = MCMC(DerivedGibbs(lda), num_warmup=0, num_samples=1, progress_bar=False)
    mcmc.run(jax.random.key(0), corpus.words, corpus.token_documents)
    jax.block_until_ready(mcmc.get_samples())
    yield Row(
        "Derive, check, compile and sweep, against the imports",
        name,
        time.perf_counter() - began,
        imports,
        "s",
    )


def main():
    corpora = {
        Path(path).name.split(".")[0]: sttm.read_corpus(path, time=False) for path in sys.argv[1:]
    }
    print("| Measure | Corpus | sttm | Other | Unit | Ratio |\n|---|---|--:|--:|---|--:|")
    first = next(iter(corpora.items()))
    for rows in (
        first_use(*first),
        *(against_tomotopy(*x) for x in corpora.items()),
        against_discrete_gibbs(*first),
    ):
        for row in rows:
            print(row, flush=True)


if __name__ == "__main__":
    main()
