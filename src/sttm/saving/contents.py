"""A fit as named arrays and a few JSON values, and back. The arrays follow the model's tables."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from sttm.model.corpus import Corpus
from sttm.model.declaration import STTM
from sttm.model.members import Column, Observation, Rows
from sttm.model.parts.part import Arrays

from ..results.fit import Fit
from ..results.names import Naming
from ..run.plan import Plan, ShortRunPlan
from ..run.recording import Recorder, Run, Watchlist
from ..run.storage import Field, Record, Series, SparseCounts
from .netcdf import Variable

_CORPUS_AXES = {
    "words": "token",
    "document_offsets": "document_bound",
    "sequence_offsets": "sequence_bound",
    "vocabulary": "word",
    "sequence_ids": "sequence",
    "times": "document",
    "contexts": "document",
    "context_names": "context",
    "texts": "document",
    "notes": "note",
    "channel_names": "channel",
    "channel_offsets": "channel_bound",
}
_TUPLES = ("vocabulary", "context_names", "notes", "channel_names")
_SNAPSHOT_AXES = {
    "s": "document",
    "z": "token",
    "y": "token",
    "grouped_z": "token",
    "priors": "prior",
}


def variables(fit: Fit) -> Iterator[tuple[str, Variable]]:
    """Each array with its path. Some are copies, so they come one at a time."""
    recorder = fit.recorder
    for name, axis in _CORPUS_AXES.items():
        if (values := getattr(fit.corpus, name)) is not None:
            yield (
                f"corpus/{name}",
                ((axis,), np.asarray(values, object if name in _TUPLES else None)),
            )
    for name, values in (fit.corpus.rows._asdict() if fit.corpus.rows else {}).items():
        if values is not None:
            yield f"rows/{name}", (("row",), values)
    for number, (_, levels, documents, values) in enumerate(fit.corpus.observations):
        yield f"observation_{number}/levels", (("level",), np.array(levels, object))
        yield f"observation_{number}/documents", (("value",), documents)
        yield f"observation_{number}/values", (("value",), values)
    for number, column in enumerate(fit.corpus.columns.values()):
        yield f"column_{number}/levels", (("level",), np.array(column.levels, object))
        yield f"column_{number}/values", (("row",), column.values)
    for name, values in asdict(recorder.watchlist).items():
        yield f"watchlist/{name}", ((f"{name}_entry",), values)
    if fit.naming:
        for name, values in fit.naming._asdict().items():
            yield f"naming/{name}", (("document", "name")[-values.ndim :], values)
    yield from _of_run(Run(recorder, fit.records), "chain")
    if fit.short_runs:
        yield from _of_run(fit.short_runs, "batch")
    if fit.short_runs and fit.finished:
        for name, labels in sorted(fit.without_names().posterior.matchings.items()):
            yield f"matchings/{name}", ((f"{name}_run", "state"), labels)


def _of_run(run: Run, noun: str) -> Iterator[tuple[str, Variable]]:
    recorder = run.recorder
    for number, record in enumerate(run.records):
        for name, values in (record.snapshot or {}).items():
            axis = _SNAPSHOT_AXES.get(name, f"{name}_entry")
            yield f"{noun}_{number}/snapshot/{name}", ((axis,), values)
        if num_draws := record.num_draws(recorder.plan):
            for name, series in record.series.items():
                for key, variable in _of_series(series, recorder.fields[name], num_draws):
                    yield f"{noun}_{number}/{name}/{key}", variable


def details(fit: Fit) -> dict[str, Any]:
    def of_run(recorder: Recorder, records: list[Record]) -> dict[str, Any]:
        chains = [
            {"num_sweeps": r.num_sweeps, "strides": {n: x.stride for n, x in r.series.items()}}
            for r in records
        ]
        return {"plan": asdict(recorder.plan), "chains": chains}

    return of_run(fit.recorder, fit.records) | {
        "model": asdict(fit.model),
        "reading": dict(fit.corpus.settings),
        "observations": [observation.name for observation in fit.corpus.observations],
        "columns": list(fit.corpus.columns),
        "verdict": fit.known_verdict,
        "short_runs": fit.short_runs and of_run(*fit.short_runs),
    }


def to_fit(arrays: Arrays, details: dict[str, Any]) -> Fit:
    def folder(path: str) -> dict[str, Any]:
        start = f"{path}/"
        return {key.removeprefix(start): x for key, x in arrays.items() if key.startswith(start)}

    stored = folder("corpus")
    stored |= {name: tuple(stored.get(name, ())) for name in _TUPLES}
    observations = tuple(
        Observation(name, **folder(f"observation_{number}"))
        for number, name in enumerate(details.get("observations", ()))
    )
    stored["columns"] = {
        name: Column(tuple(arrays[f"column_{number}/levels"]), arrays[f"column_{number}/values"])
        for number, name in enumerate(details.get("columns", ()))
    }
    rows = Rows(**folder("rows")) if folder("rows") else None
    corpus = Corpus(**stored, settings=details["reading"], observations=observations, rows=rows)
    watchlist = Watchlist(**folder("watchlist"))

    def run(plan: Plan, chains: list[dict[str, Any]], noun: str) -> Run:
        recorder, records = Recorder(STTM(**details["model"]), corpus, plan, watchlist), []
        for number, chain in enumerate(chains):
            series = {
                name: Series(chain["strides"][name], _rows(folder(f"{noun}_{number}/{name}"), x))
                for name, x in recorder.fields.items()
            }
            snapshot = folder(f"{noun}_{number}/snapshot") or None
            records.append(Record(series, chain["num_sweeps"], snapshot))
        return Run(recorder, records)

    short = details.get("short_runs")
    fit = Fit(
        *run(Plan(**details["plan"]), details["chains"], "chain"),
        run(ShortRunPlan(**short["plan"]), short["chains"], "batch") if short else None,
    )
    if matchings := folder("matchings"):
        fit.posterior.matchings |= matchings
    fit = fit.under(Naming(**folder("naming")) if folder("naming") else None)
    fit.known_verdict = details.get("verdict")
    return fit


def _of_series(
    series: Series, fields: dict[str, Field], num_draws: int
) -> Iterator[tuple[str, Variable]]:
    yield "draw", (("draw",), np.arange(0, num_draws, series.stride))
    for name, rows in series.between(0, num_draws).items():
        if not fields[name].is_sparse:
            yield name, (("draw", *fields[name].axes), rows)
            continue
        yield f"{name}_ends", (("draw",), np.cumsum([len(row.cells) for row in rows]))
        for part, values in zip(SparseCounts._fields, zip(*rows, strict=True), strict=True):
            yield f"{name}_{part}", ((f"{name}_entry",), np.concatenate(values))


def _rows(stored: Arrays, fields: dict[str, Field]) -> Arrays:
    """The arrays of a series. One with no draws yet has none."""

    def sparse(name: str) -> Any:
        ends = stored[f"{name}_ends"][:-1]
        parts = (np.split(stored[f"{name}_{part}"], ends) for part in SparseCounts._fields)
        return np.fromiter(map(SparseCounts, *parts), object)

    return stored and {n: sparse(n) if x.is_sparse else stored[n] for n, x in fields.items()}
