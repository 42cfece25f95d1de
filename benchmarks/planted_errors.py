"""Count the planted errors that are caught, and print the tables of the docs.

    python -m benchmarks.planted_errors
    python -m benchmarks.planted_errors --methods

The first runs every planted error and every right version, and exits with 1 if any verdict is
wrong. The second compares all methods of checking on the errors in this project's own sampler.
Each keeps its default settings and seed, except that calibration takes 20 steps. The first row,
with no error, shows any false alarm.
"""

import sys
import time
from collections import defaultdict
from functools import partial
from math import prod
from random import Random
from statistics import median

import numpy as np

from benchmarks import planted_claims, planted_families, planted_steps
from benchmarks.planted import ALPHA, BETA, FORMULA_ERRORS, GAMMA, MODEL, ORDER_ERRORS, Derivation
from sttm import Corpus, validation
from sttm.model import Priors

CORPUS = Corpus.from_ids([[[0, 0], [], [1], []], [[0]]], 4)


class PlantedSampler:
    """A Gibbs sampler that draws from a derivation's conditionals."""

    def __init__(self, derivation):
        self.derivation = derivation

    def start(self, corpus, seed, num_warmup, initial=None):
        return PlantedChain(self.derivation, corpus, Random(seed), initial)


class PlantedChain:
    def __init__(self, derivation, corpus, random, initial):
        self.derivation, self.corpus, self.random = derivation, corpus, random
        s, z, _ = initial or (
            random.choices(range(MODEL.num_states), k=corpus.num_documents),
            random.choices(range(MODEL.num_topics), k=corpus.num_tokens),
            None,
        )
        self.values = {"s": np.array(s), "z": np.array(z)}

    def sweep(self):
        conditionals = self.derivation.conditionals
        for site, index in self.derivation.order(self.values, self.corpus):
            factors = conditionals[site](self.values, index, self.corpus).values()
            weights = [prod(terms) for terms in zip(*factors, strict=True)]
            self.values[site][index] = self.random.choices(range(len(weights)), weights)[0]

    def states(self):
        return self.values["s"].copy()

    def topics(self):
        return self.values["z"].copy()

    def priors(self):
        return Priors(ALPHA, BETA, GAMMA)


def conditionals(derivation):
    report = validation.check_conditionals(MODEL, derivation.conditionals)
    blamed = [f"{site}: {', '.join(factors)}" for site, factors in report.faults.items()]
    return "; ".join(blamed)


def compatibility(derivation):
    found = validation.check_compatibility(MODEL, derivation.conditionals, CORPUS)
    return "" if found.compatible else "no joint"


def exact_sweep(derivation):
    sweep = validation.analyse_sweep(MODEL, derivation.conditionals, CORPUS, order=derivation.order)
    return "reducible" if sweep.reducible else "" if sweep.exact else f"{sweep.distance:.3f}"


def draws(derivation):
    report = validation.check_against_enumeration(PlantedSampler(derivation), MODEL, CORPUS)
    return "" if report.ok else "yes"


def geweke(derivation):
    subject = validation.sttm_under_test(PlantedSampler(derivation), MODEL, CORPUS)
    return "" if validation.check_joint(subject).ok else "yes"


def calibration(derivation):
    subject = validation.sttm_under_test(PlantedSampler(derivation), MODEL, CORPUS)
    return "" if validation.check_calibration(subject, num_steps=20).ok else "yes"


METHODS = {
    "Conditionals": conditionals,
    "Compatibility": compatibility,
    "Exact sweep": exact_sweep,
    "Draws": draws,
    "Geweke": geweke,
    "SBC": calibration,
}


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare_methods():
    errors = [*FORMULA_ERRORS, *ORDER_ERRORS]
    seconds, caught = defaultdict(list), defaultdict(int)
    print_row("Error", *METHODS)
    print_row(*["---"] * (len(METHODS) + 1))
    for error in [None, *errors]:
        cells = []
        for name, method in METHODS.items():
            start = time.process_time()
            cells.append(method(Derivation(error)))
            seconds[name].append(time.process_time() - start)
            caught[name] += bool(error and cells[-1])
        print_row(error or "*none*", *(cell or "–" for cell in cells))
    print_row(f"**Caught, of {len(errors)}**", *caught.values())
    print_row("**Median CPU seconds**", *(f"{median(times):.1f}" for times in seconds.values()))


def check_own(error):
    derivation = Derivation(error)
    order = None if error in FORMULA_ERRORS else derivation.order
    cases = [CORPUS] if order else None
    return validation.check_conditionals(MODEL, derivation.conditionals, cases, order=order)


def steps(versions):
    return {name: partial(validation.check_step, *args) for name, args in versions.items()}


# Each file's errors and its right versions, as functions that return a report.
GROUPS = {
    "planted.py": (
        {error: partial(check_own, error) for error in (*FORMULA_ERRORS, *ORDER_ERRORS)},
        {"the right derivation": partial(check_own, None)},
    ),
    "planted_families.py": (planted_families.PLANTED, planted_families.RIGHT),
    "planted_claims.py": (planted_claims.PLANTED, planted_claims.RIGHT),
    "planted_steps.py": (steps(planted_steps.PLANTED), steps(planted_steps.RIGHT)),
}


def is_caught(report):
    return not (report.ok or report.inconclusive)


def count():
    """Print the totals, and return the names that got the wrong verdict."""
    print_row("File", "Errors", "Caught", "Right versions", "Passed")
    print_row("---", *["--:"] * 4)
    misjudged, totals = [], np.zeros(4, int)
    for file, (planted, right) in GROUPS.items():
        missed = [name for name, check in planted.items() if not is_caught(check())]
        rejected = [name for name, check in right.items() if not check().ok]
        row = len(planted), len(planted) - len(missed), len(right), len(right) - len(rejected)
        print_row(f"`{file}`", *row)
        misjudged, totals = [*misjudged, *missed, *rejected], totals + row
    print_row("**All**", *totals)
    return misjudged


if __name__ == "__main__":
    if sys.argv[1:] == ["--methods"]:
        compare_methods()
    elif misjudged := count():
        sys.exit(f"Misjudged: {'; '.join(misjudged)}")
