"""`sttm select`."""

import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import sttm

from ..system.writing import write_csv
from . import folder, options
from .printing import paragraph, say

TABLE, PLOT = "selection.csv", "selection.svg"


def _sizes(context: click.Context, option: click.Parameter, value: str) -> list[int]:
    whole = options.NATURAL if option.name == "num_subjects" else options.COUNT
    return [whole(part, option, context) for part in value.strip(", ").split(",")]


@click.command("select")
@click.argument("file", type=options.PATH)
@click.option("--states", metavar="S,S,...", default="4,8,16", show_default=True, callback=_sizes)
@click.option("--topics", metavar="K,K,...", default="10,20", show_default=True, callback=_sizes)
@click.option(
    "--subjects", "num_subjects", metavar="J,J,...", default="0", show_default=True, callback=_sizes
)
@click.option("--out", type=options.PATH, metavar="DIR", help=f"Where {TABLE} and {PLOT} go.")
@click.option("--held-out", type=float, help="The share of sequences to score.  [default: 0.2]")
@options.columns
@options.words
@options.priors
@options.sampling
@options.workers
def command(
    file: Path, states: list[int], topics: list[int], out: Path | None, **given: Any
) -> None:
    """Compare numbers of states, topics and subjects on held-out sequences."""
    with folder.claim(out, (TABLE, PLOT)) if out else nullcontext():
        corpus, _ = options.read(file, given)
        with warnings.catch_warnings(record=True) as cautions:
            table = sttm.select(corpus, states, topics, **options.take(given))
        shown = table.drop(columns=["best", "recommended"])
        click.echo(f"\n{shown.to_string(index=False, float_format='{:.4g}'.format, na_rep='')}\n")
        chosen = table[table["recommended"]].iloc[0]
        flags = " ".join(
            f"--{name[4:]} {size}" for name, size in chosen.filter(like="num_").items()
        )
        paragraph(
            f"Recommended: {flags}, the smallest model within one standard error of the best."
        )
        for caution in cautions:
            paragraph(str(caution.message))
        if out:
            write_csv(table, out / TABLE)
            sttm.plot_selection(table).save(out / PLOT)
            say(f"Wrote {out / TABLE} and {out / PLOT}.")
