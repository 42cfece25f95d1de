"""Whether the findings of a default fit repeat: every target for them, in one table.

python -m benchmarks.repeatability CORPORA_FOLDER [--released PYTHON] [--only PART]...

PYTHON is an interpreter with the released commit installed, whose fits are timed beside ours.
"""

import pickle
import subprocess
import sys
import time
from dataclasses import replace
from itertools import combinations, permutations
from pathlib import Path

import click
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, v_measure_score

import sttm
from benchmarks import planted_corpora, protocol
from benchmarks.verdict import BAD_RUNS
from sttm.model.counts import tabulate
from sttm.validation.agreement.alignment import best_match
from sttm.validation.agreement.support import REPEATED, dice

MOST_TOKENS = 150_000
# The corpus, S, K, and the target for the adjusted Rand index between two seeds.
CASES = {
    "persuasion-20": ("persuasion", 20, 30, 0.88),
    "persuasion-12": ("persuasion", 12, 20, 0.85),
    "star-20": ("star", 20, 30, 0.85),
    "swda-12": ("swda", 12, 20, 0.92),
    "abstracts-5": ("abstracts", 5, 20, None),
}
# Any release can run this. It prints the seconds that a default fit and its states take.
TIMED_FIT = """
import pickle, sys, time, sttm
sizes, training, held_out = pickle.load(sys.stdin.buffer)
training, held_out = (sttm.Corpus.from_ids(*ids) for ids in (training, held_out))
sttm.fit(sttm.STTM(3, 3), sttm.read_corpus(sttm.simulate_chats(20))).states()
began = time.perf_counter()
fit = sttm.fit(sttm.STTM(*sizes), training)
states = fit.states()["state"].tolist()
results = time.perf_counter() - began, states, float(fit.score(held_out).perplexity)
pickle.dump(results, sys.stdout.buffer)
"""


def sample(path):
    """Random whole sequences, their documents' labels, and a ninth as many held out."""
    corpus = sttm.read_corpus(path, time=False)
    labels = pd.read_csv(path, usecols=["label"], keep_default_na=False)["label"].to_numpy()
    order = np.random.default_rng(0).permutation(corpus.num_sequences)
    tokens = np.diff(corpus.document_offsets[corpus.sequence_offsets])[order].cumsum()
    chosen = order[tokens <= MOST_TOKENS * 1.1]
    tested, kept = (
        np.isin(np.arange(len(order)), part) for part in np.split(chosen, [len(chosen) // 10])
    )
    training = corpus.select(kept)
    words = [word for word, n in zip(corpus.vocabulary, training.word_counts, strict=True) if n]
    return (
        training.with_vocabulary(words),
        corpus.select(tested).with_vocabulary(words),
        labels[kept[corpus.document_sequences]],
    )


def holds(table, values, prefix=""):
    lower, upper = (table[prefix + bound].to_numpy() for bound in ("lower", "upper"))
    return (lower <= values) & (values <= upper)


def covered(fit, states, shares, steps):
    """Whether the fit's intervals hold another result's shares and transitions, state by state."""
    size = max(fit.num_states, len(shares))
    match = best_match(dice(fit.modal_states(), states, (size, size)))[: fit.num_states]
    steps = np.pad(steps, (0, size - len(shares)))[np.ix_(match, match)]
    return (
        holds(fit.state_summary(), np.pad(shares, (0, size - len(shares)))[match], "share_"),
        holds(fit.transitions(), steps.ravel()),
    )


def on_real_text(case, folder, seeds, released, keep):
    name, states, topics, target = CASES[case]
    training, held_out, labels = sample(folder / f"{name}.csv.gz")
    fits, seconds = [], []
    for seed in seeds:
        began = time.perf_counter()
        fits.append(sttm.fit(sttm.STTM(states, topics), training, seed=seed))
        fits[-1].states()
        seconds.append(time.perf_counter() - began)
        if keep:
            fits[-1].save(keep / f"{case}-{seed}.nc", overwrite=True)
        if released and len(fits) == 1:
            ids = [(corpus.to_ids(), corpus.vocabulary) for corpus in (training, held_out)]
            job = pickle.dumps(((states, topics), *ids))
            old = pickle.loads(
                subprocess.check_output([released, "-I", "-c", TIMED_FIT], input=job)
            )

    repeats, held = [], []
    for fit, other in permutations(fits, 2):
        best = dice(fit.modal_states(), other.modal_states(), (states, states)).max(axis=1)
        repeats += list(best[list(fit.diagnose().agreed_states)] >= REPEATED)
        estimates = other.state_summary()["share"].to_numpy(), other.transition_matrix().to_numpy()
        held.append(covered(fit, other.modal_states(), *estimates))
    pairs = combinations([fit.modal_states() for fit in fits], 2)
    yield "ARI between two seeds", spread([adjusted_rand_score(*x) for x in pairs]), target
    in_agreed = [fit.diagnose().agreed_share for fit in fits]
    yield "Documents in agreed states", spread(in_agreed), 0.8 if case == "persuasion-12" else None
    yield "Agreed states that repeat", rate(repeats), 0.95
    for noun, found in zip(("Share", "Transition"), zip(*held, strict=True), strict=True):
        yield f"{noun} intervals that hold the other seed's", rate(np.concatenate(found)), 0.9
    measures = [v_measure_score(labels, fit.modal_states()) for fit in fits]
    yield "V-measure", spread(measures), released and f"{v_measure_score(labels, old[1]):.3f}"
    yield "Perplexity", f"{fits[0].score(held_out).perplexity:.1f}", released and f"{old[2]:.1f}"
    yield "Status", ", ".join(sorted({fit.diagnose().status for fit in fits})), None
    yield "Seconds", spread(seconds), None
    if released:
        yield "Wall time against the release", f"{seconds[0] / old[0]:.2f}", 2


def on_noise(folder, number):
    """Shuffled openings of the real corpora, and random words, at sizes that vary."""
    generator, agreed, told = np.random.default_rng(1), [], []
    real = [sample(path)[0] for path in sorted(folder.glob("*.csv.gz"))]
    for seed in range(number):
        documents, states = int(generator.integers(200, 1500)), int(generator.integers(3, 13))
        source = real[seed // 2 % len(real)]
        corpus = source.select(source.sequence_offsets[:-1] < documents)
        size = int(generator.integers(50, 3000))
        words = generator.integers(size, size=corpus.num_tokens, dtype=np.int32)
        corpus = replace(corpus, words=generator.permutation(corpus.words) if seed % 2 else words)
        corpus = corpus.with_vocabulary([corpus.vocabulary[w] for w in np.unique(corpus.words)])
        diagnosis = sttm.fit(sttm.STTM(states, states + 2), corpus, seed=seed).diagnose()
        agreed.append(len(diagnosis.agreed_states))
        told.append(diagnosis.status == "no states")
    yield "Most agreed states", max(agreed), 1
    yield "Told that there are no states", rate(told), None


def on_planted(seeds):
    converged, held, passed = [], [], []
    for seed in seeds:
        model, simulation = planted_corpora.planted_topics(seed)
        corpus, size = simulation.corpus, model.num_states
        fit = sttm.fit(model, corpus, seed=seed, max_samples=8000)
        converged.append(fit.diagnose().converged)
        print(seed, model, fit.num_samples, fit.num_runs, fit.diagnose().verdict, file=sys.stderr)
        shares = tabulate((simulation.s,), (size,)) / corpus.num_documents
        held.append(covered(fit, simulation.s, shares, simulation.parameters.pi[0, :-1]))
        if converged[-1] and not all(planted_corpora.reached(fit, simulation)):
            passed.append(True)
        for options in BAD_RUNS.values():
            options = {"num_samples": 500, "num_runs": 0} | options
            passed.append(sttm.fit(model, corpus, seed=seed, **options).diagnose().converged)
    yield "Converged within 8,000 draws", rate(converged), "18 of 20"
    for noun, found in zip(("Share", "Transition"), zip(*held, strict=True), strict=True):
        yield f"{noun} intervals that hold the truth", rate(np.concatenate(found)), "0.85 to 0.95"
    yield "Bad runs that pass", rate(passed), 0


def spread(values):
    return f"{np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def rate(hits):
    return f"{np.mean(hits):.3f} ({sum(hits)} of {len(hits)})" if len(hits) else "none to count"


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--released", type=click.Path(exists=True))
@click.option("--only", multiple=True, type=click.Choice([*CASES, "noise", "planted"]))
@click.option("--seeds", default=4)
@click.option("--corpora", default=20, help="How many of noise, and how many planted.")
@click.option("--keep", type=click.Path(exists=True, path_type=Path), help="A folder for the fits.")
def main(folder, released, only, seeds, corpora, keep):
    protocol.load_compiled_code()
    parts = {case: on_real_text(case, folder, range(seeds), released, keep) for case in CASES}
    parts |= {"noise": on_noise(folder, corpora), "planted": on_planted(range(500, 500 + corpora))}
    print("| Corpus | Measure | Measured | Target, or the release |\n|---|---|--:|--:|")
    for part in only or parts:
        for measure, figure, target in parts[part]:
            print(
                f"| {part} | {measure} | {figure} | {'' if target is None else target} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
