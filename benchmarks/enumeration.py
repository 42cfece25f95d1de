"""Time exact enumeration against a loop over NumPyro's log_density, and a check against imports.

    python -m benchmarks.enumeration [--bits 24]

The loop is given fixed parameters, so it does less than enumeration, which integrates them out.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer.util import log_density

import sttm
from sttm.validation import exact_posterior

MODEL = sttm.STTM(2, 2, alpha=0.5, beta=0.25, gamma=0.5)
EXAMPLES = Path(__file__).parent.parent / "examples"


def corpus_with(bits: int) -> sttm.Corpus:
    """A third of the binary variables are states, in two sequences, and the rest are topics."""
    words = np.random.default_rng(0).integers(5, size=bits - bits // 3)
    documents = [part.tolist() for part in np.array_split(words, bits // 3)]
    return sttm.Corpus.from_ids([documents[:-1], documents[-1:]], 5)


def loop_rate(corpus: sttm.Corpus, compiled: bool, seconds: float = 3) -> float:
    """Configurations a CPU second, once the first call is out of the way."""
    trace = handlers.trace(handlers.seed(MODEL, 0)).get_trace(corpus)
    parameters = {name: trace[name]["value"] for name in ("pi", "theta", "phi")}

    def density(bits):
        bits = jax.numpy.asarray(bits)
        values = {"s": bits[: corpus.num_documents], "z": bits[corpus.num_documents :]}
        return log_density(MODEL, (corpus,), {}, parameters | values)[0]

    density = jax.jit(density) if compiled else density
    rows = np.random.default_rng(0).integers(
        2, size=(1000, corpus.num_documents + corpus.num_tokens)
    )
    density(rows[0])
    calls, start = 0, time.process_time()
    while (elapsed := time.process_time() - start) < seconds:
        float(density(rows[calls % len(rows)]))
        calls += 1
    return calls / elapsed


def process_seconds(*arguments: str) -> float:
    """The least CPU time of three fresh processes."""
    times = []
    for _ in range(3):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bits", type=int, default=24, help="log2 of the configurations")
    corpus = corpus_with(parser.parse_args().bits)

    start = time.process_time()
    size = exact_posterior(MODEL, corpus).num_configurations
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 1e6 * (1 if sys.platform == "darwin" else 1024)
    print(f"{size:,} configurations: {seconds:.1f} CPU s, {size / seconds:,.0f} a second")
    print(f"Peak memory of the process: {megabytes:,.0f} MB")
    for name, compiled in (("log_density", False), ("jit(log_density)", True)):
        rate = loop_rate(corpus, compiled)
        print(
            f"A loop over {name}: {rate:,.0f} a second, {size / seconds / rate:,.0f} times slower"
        )

    print(f"import numpyro, arviz: {process_seconds('-c', 'import numpyro, arviz'):.1f} CPU s")
    for name in ("lda.py", "bayesian_hmm.py", "state_transitions.py"):
        seconds = process_seconds("-m", "sttm", "check", str(EXAMPLES / name))
        print(f"sttm check {name}: {seconds:.1f} CPU s")


if __name__ == "__main__":
    main()
