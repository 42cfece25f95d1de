"""Saved fits: one netCDF file, with no pickle. docs/format.md describes it."""

import io
import json
import os
import zipfile
from dataclasses import asdict, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
from numpy.typing import NDArray

from sttm.inference_data import posterior_dataset
from sttm.model.corpus import Corpus
from sttm.model.declaration import STTM
from sttm.model.errors import InputError
from sttm.plan import Plan
from sttm.recording import Probe, Recorder
from sttm.result import Fit
from sttm.storage import SERIES, Record, Series, SparseCounts
from sttm.writing import atomic

FORMAT = 1

Arrays = dict[str, NDArray[Any]]


def save(fit: Fit, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    with atomic(path, overwrite) as draft:
        _write(fit, draft)


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a saved fit, or the checkpoint of a run."""
    if not os.path.isfile(path):
        raise InputError(f"There is no file at {path}. Name a saved fit, such as DIR/fit.nc.")
    try:
        with h5netcdf.File(path, "r") as file:
            if (written := int(file.attrs["sttm_format"])) <= FORMAT:
                return _read(file["sttm"])
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot open {path}: it is truncated, damaged or not a saved fit ({error})."
        ) from error
    raise InputError(f"{path} has format {written}, which needs a later sttm. Upgrade to open it.")


def _write(fit: Fit, path: Path) -> None:
    corpus = {field.name: getattr(fit.corpus, field.name) for field in fields(Corpus)}
    numeric = {
        name: value
        for name, value in corpus.items()
        if isinstance(value, np.ndarray) and value.dtype != object
    }
    described = {name: value for name, value in corpus.items() if name not in numeric}
    described["settings"] = dict(fit.corpus.settings)
    run = {"model": asdict(fit.model), "plan": asdict(fit.recorder.plan)}
    with h5netcdf.File(path, "w") as file:
        file.attrs.update(sttm_format=FORMAT, sttm_version=version("sttm"))
        group = file.create_group("sttm")
        _put(group, "run", asdict(fit.recorder.probe), run)
        _put(group, "corpus", numeric, described)
        for number, record in enumerate(fit.records):
            _put(group, f"chain_{number}", *_pack(record, fit.recorder.plan.num_warmup))
    if fit.finished:
        posterior_dataset(fit.posterior).to_netcdf(path, "a", group="posterior", engine="h5netcdf")


def _read(group: Any) -> Fit:
    probe, run = _get(group, "run")
    numeric, described = _get(group, "corpus")
    for name, value in described.items():
        if name in ("vocabulary", "context_names", "notes"):
            described[name] = tuple(value)
        elif isinstance(value, list):
            described[name] = np.array(value, object)
    described.update(numeric)
    plan = Plan(**run["plan"])
    recorder = Recorder(STTM(**run["model"]), Corpus(**described), plan, Probe(**probe))
    return Fit(recorder, [_unpack(*_get(group, f"chain_{n}")) for n in range(plan.num_chains)])


def _pack(record: Record, num_warmup: int) -> tuple[Arrays, dict[str, Any]]:
    arrays = {f"snapshot/{name}": value for name, value in (record.snapshot or {}).items()}
    for series in SERIES:
        stored = getattr(record, series).between(0, record.num_draws(num_warmup))
        arrays |= {f"{series}/{name}": value for name, value in stored.items()}
    if tables := record.word_topics:
        arrays["word_topics/ends"] = np.cumsum([len(table.cells) for table in tables])
        arrays["word_topics/cells"] = np.concatenate([table.cells for table in tables])
        arrays["word_topics/counts"] = np.concatenate([table.counts for table in tables])
    strides = {series: getattr(record, series).stride for series in SERIES}
    return arrays, {"num_sweeps": record.num_sweeps, "strides": strides}


def _unpack(arrays: Arrays, details: dict[str, Any]) -> Record:
    def folder(prefix: str) -> Arrays:
        start = f"{prefix}/"
        return {key.removeprefix(start): x for key, x in arrays.items() if key.startswith(start)}

    trace, sketch, full = (Series(details["strides"][name], folder(name)) for name in SERIES)
    tables = []
    if packed := folder("word_topics"):
        parts = (np.split(packed[name], packed["ends"][:-1]) for name in SparseCounts._fields)
        tables = list(map(SparseCounts, *parts))
    return Record(trace, sketch, full, tables, details["num_sweeps"], folder("snapshot") or None)


def _put(group: Any, name: str, arrays: Arrays, details: dict[str, Any]) -> None:
    """Store an .npz archive as one variable of bytes. It keeps types exactly, and has checksums."""
    archive = io.BytesIO()
    text = np.frombuffer(json.dumps(details, default=_plain).encode(), np.uint8)
    np.savez(archive, allow_pickle=False, json=text, **arrays)
    data = np.frombuffer(archive.getbuffer(), np.uint8)
    group.dimensions[f"{name}_byte"] = len(data)
    group.create_variable(name, (f"{name}_byte",), data=data)


def _get(group: Any, name: str) -> tuple[Arrays, dict[str, Any]]:
    with np.load(io.BytesIO(group[name][:]), allow_pickle=False) as archive:
        arrays = dict(archive)
    details = json.loads(arrays.pop("json").tobytes())
    return arrays, details


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise InputError(f"Cannot save {value!r:.60}: ids and times must be numbers, dates or text.")
