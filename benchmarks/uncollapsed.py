"""Time a sweep of UncollapsedGibbs over corpora of very different shapes.

    python -m benchmarks.uncollapsed [CORPUS ...] [--all-devices]

A cliff would show as a time for each unit of work that stands far above the rest of its column.
"""

import argparse
import time
from collections.abc import Iterator

import jax
import numpy as np

import sttm
from sttm.samplers import UncollapsedGibbs

# name: (sequence lengths, tokens a document, words, states), all with 50 topics
SHAPES = {
    "1,000 sequences of 50": ([50] * 1_000, 8, 5_000, 20),
    "15 sequences of 3,000": ([3_000] * 15, 8, 5_000, 20),
    "100,000 sequences of 2": ([2] * 100_000, 2, 5_000, 20),
    "one of 25,000 among 5,000 of 5": ([25_000] + [5] * 5_000, 8, 5_000, 20),
    "documents of 2,000 tokens": ([10] * 20, 2_000, 5_000, 20),
    "100,000 words": ([50] * 1_000, 8, 100_000, 20),
    "100 states": ([50] * 1_000, 8, 5_000, 100),
}
NUM_TOPICS = 50


def problems(paths: list[str]) -> Iterator[tuple[str, sttm.Corpus, int]]:
    for name, (lengths, tokens, words, states) in SHAPES.items():
        truth = sttm.simulate(
            sttm.STTM(states, NUM_TOPICS, alpha=0.2, beta=0.05, gamma=0.5),
            num_words=words,
            num_sequences=len(lengths),
            sequence_length=lengths,
            document_length=tokens,
        )
        yield name, truth.corpus, states
    for path in paths:
        yield path, sttm.read_corpus(path), 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*")
    parser.add_argument("--sweeps", type=int, default=5)
    parser.add_argument("--all-devices", action="store_true", help="shard over jax.devices()")
    options = parser.parse_args()
    devices = jax.devices() if options.all_devices else None
    print(f"Learned priors, float64, on {devices or jax.devices()[:1]}\n")
    print("| Corpus | Tokens | First sweep, s | Sweep, ms | CPU ms | CPU ns a token |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, corpus, states in problems(options.corpora):
        kernel = UncollapsedGibbs(sttm.STTM(states, NUM_TOPICS), devices=devices)
        chain = kernel.start(corpus, seed=0, num_warmup=0)
        clocks = [(time.perf_counter(), time.process_time())]
        for _ in range(options.sweeps + 2):
            chain.sweep()
            clocks.append((time.perf_counter(), time.process_time()))
        spans = np.diff(clocks, axis=0)
        wall, cpu = np.median(spans[2:], axis=0)
        print(
            f"| {name} | {corpus.num_tokens:,} | {spans[0, 0]:.1f} | {wall * 1e3:,.0f} "
            f"| {cpu * 1e3:,.0f} | {cpu * 1e9 / corpus.num_tokens:,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
