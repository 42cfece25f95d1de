"""The rows of `sttm verify`: the evidence that the kernels are right, computed on the spot."""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import repeat
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np

from sttm.model.corpus import Corpus
from sttm.model.declaration import STTM
from sttm.model.simulation import simulate
from sttm.samplers.collapsed.factors import state_conditional, topic_conditional
from sttm.samplers.kernels import BlockedGibbs, CollapsedGibbs
from sttm.samplers.uncollapsed.kernel import UncollapsedGibbs

from ..derivation.checking import check_conditionals
from ..derivation.sweeps import analyse_sweep
from ..exact.enumeration import exact_posterior
from ..note import printed_state_conditional, printed_topic_conditional
from ..sampler_tests.geweke import check_joint
from ..sampler_tests.means import compare_means
from ..sampler_tests.rounds import SamplerReport
from .corpora import tiny_corpora
from .witnesses import (
    check_against_enumeration,
    draw_chains,
    judge_draws,
    label_free,
    sttm_under_test,
)

TOLERANCE = 1e-12
FALSE_ALARM_RATE = 1e-5

KERNELS = CollapsedGibbs, BlockedGibbs, UncollapsedGibbs
_NAMES = {"s": "state", "z": "topic"}

# 1,024 configurations: few enough to write down the matrix of a whole sweep.
_MODEL = STTM(2, 2, alpha=1 / 2, beta=1 / 4, gamma=1 / 2)
_CORPUS = Corpus.from_ids([[[0, 1], [1], [2, 2]], [[0]]], 3)
# S, K and V differ, as do the priors, so that using one for another shows.
_UNEVEN = STTM(3, 2, alpha=0.5, beta=0.25, gamma=0.375)
_UNEVEN_CORPUS = Corpus.from_ids(
    [[[0, 1], [], [1], [2, 2]], [[0]], [[3], []]], 4, contexts=[[0, 1, 1, 0], [1], [0, 0]]
)


class Row(NamedTuple):
    """One line of the table."""

    section: str
    check: str
    result: str
    ok: bool
    detail: str = ""  # the whole report, for a row that failed


def verify(seed: int = 0, workers: int = 1) -> Iterator[Row]:
    """Run every check on this many processes, yielding the rows in order as they are ready."""
    sections = conditional_rows, enumeration_rows, joint_rows, agreement_rows, part_rows, note_rows
    if workers == 1:
        for section in sections:
            yield from section(seed)
        return
    # A forked process would inherit JAX's threads. On Ctrl-C it is this one that ends the others.
    context, deaf = get_context("spawn"), (signal.SIGINT, signal.SIG_IGN)
    pool = ProcessPoolExecutor(min(workers, len(sections)), context, signal.signal, deaf)
    try:
        for rows in pool.map(_all_rows, sections, repeat(seed)):
            yield from rows
    finally:
        pool.terminate_workers()


def _all_rows(section: Callable[[int], Iterator[Row]], seed: int) -> list[Row]:
    return list(section(seed))


def conditional_rows(seed: int) -> Iterator[Row]:
    section = f"The compiled conditionals against the NumPyro model (limit {TOLERANCE:g})"
    for check, contexts in (("Every configuration", False), ("The same, with contexts", True)):
        cases = [(corpus,) for corpus in tiny_corpora(_UNEVEN, contexts=contexts, seed=seed)]
        report = check_conditionals(_UNEVEN, _conditionals(_UNEVEN), cases, tolerance=TOLERANCE)
        result = f"error {report.max_error:.1e} over {report.num_configurations:,} configurations"
        ok = report.ok and report.exhaustive and report.max_error < TOLERANCE
        yield Row(section, check, result, ok, str(report))
    sweep = analyse_sweep(_MODEL, _conditionals(_MODEL), _CORPUS)
    ok = sweep.distance < TOLERANCE and not sweep.reducible
    yield Row(section, "Limit of a whole sweep", f"distance {sweep.distance:.1e}", ok, str(sweep))


def enumeration_rows(seed: int) -> Iterator[Row]:
    posterior = exact_posterior(_UNEVEN, _UNEVEN_CORPUS)
    section = f"Draws against enumeration of {posterior.num_configurations:,} configurations"
    for kernel in KERNELS:
        draws = draw_chains(kernel(_UNEVEN), _UNEVEN_CORPUS, seed=seed)
        report = judge_draws(posterior, draws, FALSE_ALARM_RATE)
        yield Row(section, kernel.__name__, report.figures, report.ok, str(report))


def joint_rows(seed: int) -> Iterator[Row]:
    section, model = "Geweke's joint test, with all priors learned", STTM(3, 2)
    for kernel in KERNELS:
        report = check_joint(
            sttm_under_test(kernel(model), model),
            num_replicates=600,
            false_alarm_rate=FALSE_ALARM_RATE,
            seed=seed,
        )
        yield _joint_row(section, kernel.__name__, report)


def agreement_rows(seed: int) -> Iterator[Row]:
    model = STTM(3, 3, alpha=1, beta=0.5, gamma=1)
    # The corpus does not follow the seed, because some corpora need far longer chains.
    corpus = simulate(
        model, num_words=8, num_sequences=4, sequence_length=[1, 3, 8, 12], document_length=2
    ).corpus
    section = (
        f"Against UncollapsedGibbs, on 3^{corpus.num_documents + corpus.num_tokens} configurations"
    )
    *kernels, witness = KERNELS

    def quantities(kernel: Any) -> Any:
        return label_free(draw_chains(kernel(model), corpus, seed=seed))

    reference = quantities(witness)
    for kernel in kernels:
        report = compare_means(quantities(kernel), reference, FALSE_ALARM_RATE)
        yield Row(section, kernel.__name__, report.figures, report.ok, str(report))


def part_rows(seed: int) -> Iterator[Row]:
    section = "BlockedGibbs with two channels, an observation and subjects"
    model = STTM(2, 2, 0.5, 0.25, 0.375, num_subjects=2, eta=0.3, mu=0.8, kappa=0.6, delta=0.2)
    corpus = replace(
        Corpus.from_ids([[[2, 0], [0]], [[2]]], 5),
        channel_names=("a", "b"),
        channel_offsets=np.array([0, 2, 5]),
    ).with_observation("seen", [0, 0, 2], [1, 1, 0], "abc")
    options: dict[str, Any] = {"false_alarm_rate": FALSE_ALARM_RATE, "seed": seed}
    means = check_against_enumeration(BlockedGibbs(model), model, corpus, num_draws=1500, **options)
    yield Row(section, "Draws against enumeration", means.figures, means.ok, str(means))
    model = STTM(2, 3, num_subjects=2)
    subject = sttm_under_test(BlockedGibbs(model), model, corpus)
    yield _joint_row(
        section, "Geweke's joint test", check_joint(subject, num_replicates=300, **options)
    )


def _joint_row(section: str, check: str, report: SamplerReport) -> Row:
    result = f"p {min(report.p_values.values()):.2g} over {report.num_replicates:,} replicates"
    return Row(section, check, result, report.ok, str(report))


def note_rows(seed: int) -> Iterator[Row]:
    section = "The derivation note's formulas, run as printed (each must be refuted)"
    printed = {
        "s": partial(printed_state_conditional, _MODEL),
        "z": partial(printed_topic_conditional, _MODEL),
    }
    for sites in ("s", "z", "sz"):
        conditionals = _conditionals(_MODEL) | {site: printed[site] for site in sites}
        report = check_conditionals(_MODEL, conditionals, [(_CORPUS,)], shrink=None)
        distance = report.sweep.distance if report.sweep else 0.0
        compatible = not report.compatibility or report.compatibility.compatible
        joint = "the wrong joint" if compatible else "no joint"
        refuted = set(report.faults) == set(sites) and distance > TOLERANCE
        check = f"Printed {_NAMES[sites]} update" if sites in _NAMES else "Both printed updates"
        result = f"distance {distance:.5f}, {joint if refuted else 'not refuted as expected'}"
        yield Row(section, check, result, refuted, str(report))


def _conditionals(model: STTM) -> dict[str, Any]:
    return {"s": partial(state_conditional, model), "z": partial(topic_conditional, model)}
