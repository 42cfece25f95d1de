"""Time a sweep of each kernel over corpora of very different shapes.

python -m benchmarks.shapes [CORPUS.csv.gz ...]

A cliff would show as a time for each token that stands far above the rest of its column.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import click

import sttm
from benchmarks.timing import mean_sweeps
from sttm.samplers import BlockedGibbs, CollapsedGibbs, UncollapsedGibbs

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
        yield Path(path).name, sttm.read_corpus(path), 20


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True))
def main(paths):
    print("| Corpus | Tokens | Blocked | Collapsed | Uncollapsed |\n|---|--:|--:|--:|--:|")
    for name, corpus, states in problems(paths):
        model = sttm.STTM(states, NUM_TOPICS)
        settled = BlockedGibbs(model).start(corpus, seed=0, num_warmup=1)
        for _ in range(20):
            settled.sweep()
        kernels = BlockedGibbs, CollapsedGibbs, UncollapsedGibbs
        chains = [kernel(model).start(corpus, 0, 0, settled.configuration()) for kernel in kernels]
        for chain in chains:
            chain.sweep()  # This compiles.
        costs = mean_sweeps(*chains, repeats=1, clock=time.process_time) * 1e9 / corpus.num_tokens
        cells = " | ".join(f"{cost:,.0f}" for cost in costs)
        print(f"| {name} | {corpus.num_tokens:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
