"""What channels, observations and subjects gain: every target for them, in one table.

python -m benchmarks.parts CORPORA_FOLDER [--seeds N] [--plain] [--only ROW]...

Each fit has the default settings, and sees no label.
"""

import time
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, v_measure_score

import sttm
from sttm.samplers import BlockedGibbs

TOPICS, SUBJECTS, SWDA_SEQUENCES = 20, 40, 120
FORM = ["first", "last", "length"]


class Case(NamedTuple):
    title: str
    source: str
    states: int
    subjects: int
    reading: dict
    target: float


CASES = {
    "notes": Case(
        "Simulated notes, 3 kinds, 4 states, irregular times: ARI",
        "notes",
        4,
        0,
        {"channel": "kind", "step": "1D"},
        0.9,
    ),
    "subjects": Case("abstracts, S 5, subjects alone: V", "abstracts", 5, SUBJECTS, {}, 0.2),
    "position": Case("... with position", "abstracts", 5, SUBJECTS, {"form": ["position"]}, 0.3),
    "form": Case("swda, S 20, subjects and form: V", "swda", 20, SUBJECTS, {"form": FORM}, 0.36),
    "speaker": Case(
        "persuasion, S 20, speaker observed: V", "persuasion", 20, 0, {"observed": ["speaker"]}, 0.4
    ),
}


def load(folder, source):
    """A table with no labels in it, and its labels."""
    if source == "notes":
        table = sttm.simulate_notes()
        return table, table.pop("true_state").to_numpy()
    table = pd.read_csv(folder / f"{source}.csv.gz", keep_default_na=False, dtype={"sequence": str})
    if source == "swda":
        chosen = np.random.default_rng(0).permutation(table["sequence"].unique())[:SWDA_SEQUENCES]
        table = table[table["sequence"].isin(chosen)]
    return table.filter(["sequence", "time", "text", "speaker"]), table["label"].to_numpy()


def recovery(folder, case, seeds):
    """Each seed's score, the ARI between seeds, and the CPU seconds of a fit."""
    table, labels = load(folder, case.source)
    corpus = sttm.read_corpus(table, **case.reading)
    model = sttm.STTM(case.states, TOPICS, num_subjects=case.subjects)
    measure = adjusted_rand_score if case.source == "notes" else v_measure_score
    began = time.process_time()
    found = [sttm.fit(model, corpus, seed=seed).states() for seed in range(seeds)]
    seconds = (time.process_time() - began) / seeds
    scores = [measure(labels[states["row"]], states["state"]) for states in found]
    pairs = [adjusted_rand_score(a["state"], b["state"]) for a, b in combinations(found, 2)]
    return scores, np.mean(pairs), seconds


def sweep_ratio(folder):
    """CPU time, glides included, in turns so that a busy machine treats both alike."""
    table, _ = load(folder, "swda")
    chains = [
        BlockedGibbs(sttm.STTM(20, TOPICS, num_subjects=subjects)).start(
            sttm.read_corpus(table, form=form), 0, 2
        )
        for subjects, form in ((0, []), (SUBJECTS, FORM))
    ]
    seconds = np.empty((6, 2))
    for turn, number in np.ndindex(seconds.shape):
        began = time.process_time()
        for _ in range(60):
            chains[number].sweep()
        seconds[turn, number] = time.process_time() - began
    plain, full = seconds[1:].sum(axis=0)
    return full / plain


def shown(value, is_met):
    return f"{value:.3f}" if is_met else f"**{value:.3f}**"


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seeds", type=click.IntRange(2), default=2)
@click.option("--plain", is_flag=True, help="Also fit the plain model to each corpus.")
@click.option("--only", multiple=True, type=click.Choice([*CASES, "sweep"]))
def main(folder, seeds, plain, only):
    print("| Measure | Plain | With parts | Each seed | Target | ARI between seeds | CPU seconds |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    without = {}
    for name, case in CASES.items():
        if only and name not in only:
            continue
        if plain and case.source not in without:
            scores, *_ = recovery(folder, case._replace(subjects=0, reading={}), seeds)
            without[case.source] = f"{np.mean(scores):.3f}"
        scores, agreement, seconds = recovery(folder, case, seeds)
        mean, each = np.mean(scores), ", ".join(f"{score:.3f}" for score in scores)
        print(
            f"| {case.title} | {without.get(case.source, '')} | {shown(mean, mean >= case.target)} "
            f"| {each} | {case.target:.2f} | {agreement:.2f} | {seconds:.0f} |",
            flush=True,
        )
    if not only or "sweep" in only:
        ratio = sweep_ratio(folder)
        title = "A sweep with subjects and form, against a plain one"
        print(f"| {title} | 1 | {shown(ratio, ratio <= 3)} | | at most 3 | | |")


if __name__ == "__main__":
    main()
