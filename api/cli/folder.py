"""The folder that holds a fit, its tables and its report."""

import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sttm.model.errors import InputError
from sttm.writing import require_writable, write_csv

if TYPE_CHECKING:
    from sttm.result import Fit

FIT, REPORT = "fit.nc", "report.html"

# Each is a method of a fit, and the name of a CSV file.
TABLES = (
    "states",
    "state_probabilities",
    "state_summary",
    "state_words",
    "state_topics",
    "typical_documents",
    "transitions",
    "start_probabilities",
    "dwell_times",
    "topic_summary",
    "topic_words",
)
FILES = (FIT, REPORT, "diagnostics.csv", *(f"{name}.csv" for name in TABLES))


@contextmanager
def claim(folder: Path, names: Iterable[str]) -> Iterator[None]:
    """Make sure that these files can be new in a folder, and leave no empty folder behind."""
    made = []
    try:
        try:
            made = [place for place in (folder, *folder.parents) if not place.exists()]
            folder.mkdir(parents=True, exist_ok=True)
            used = [name for name in names if (folder / name).exists()]
        except OSError as error:
            raise InputError(
                f"Cannot use {folder} as a folder: {error.strerror}. Choose another --out."
            ) from error
        if used:
            resume = f", or carry on with: {_resume_command(folder)}" if FIT in used else "."
            raise InputError(f"{folder} already holds {used[0]}. Choose another --out{resume}")
        require_writable(folder / next(iter(names)), overwrite=False)
        yield
    finally:
        for place in made:
            with suppress(OSError):
                place.rmdir()


@contextmanager
def resumable(place: Path) -> Iterator[None]:
    """On Ctrl-C, say how to carry on."""
    try:
        yield
    except KeyboardInterrupt:
        if fit_file(place).is_file():
            click.echo(f"\nThe run is saved. Carry on with: {_resume_command(place)}", err=True)
        raise


def fit_file(place: Path) -> Path:
    """Commands take a fit's folder, or the saved file itself."""
    # Unlike `Path.is_dir`, this raises nothing where a path may not be read.
    return place / FIT if os.path.isdir(place) else place


def load_finished(place: Path) -> "Fit":
    from sttm.saving import load

    fit = load(fit_file(place))
    if not fit.finished:
        raise InputError(f"This run was interrupted. Finish it with: {_resume_command(place)}")
    return fit


def write_results(fit: "Fit", folder: Path) -> None:
    """Write the tables and the report, replacing those of the same fit when it was shorter."""
    from sttm.report import write_report

    for name in TABLES:
        write_csv(getattr(fit, name)(), folder / f"{name}.csv", overwrite=True)
    write_csv(fit.diagnose().table, folder / "diagnostics.csv", overwrite=True)
    write_report(fit, folder / REPORT, overwrite=True)


def say_where(folder: Path) -> None:
    click.echo(f"\nThe fit and its tables are in {folder}. Open {folder / REPORT} to read it.")


def say_not_rewritten(file: Path) -> None:
    click.echo(
        f"\nOnly {file} was written. Tables or a report beside it describe the earlier run, whose "
        f"states may be numbered otherwise. Write them afresh with: {_resume_command(file.parent)}"
    )


def _resume_command(place: Path) -> str:
    return f"sttm resume {shlex.quote(str(place))}"
