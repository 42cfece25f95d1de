"""`sttm fit`."""

from pathlib import Path
from typing import Any

import click

import sttm

from .. import defaults
from . import folder, options
from .printing import print_fit, say


@click.command(
    "fit",
    epilog=f"By default {defaults.NUM_CHAINS} chains each warm up for {defaults.NUM_WARMUP} sweeps "
    f"and take {defaults.NUM_SAMPLES} draws, and then go on while more draws would help, up to "
    "--max-samples. With --samples they take exactly that many. If they find different states, the "
    f"tables pool {defaults.NUM_RUNS} short runs instead.",
)
@click.argument("file", type=options.PATH)
@click.option("--states", type=options.COUNT, default=12, help="Hidden states.  [default: 12]")
@click.option("--topics", type=options.COUNT, default=20, help="Topics.  [default: 20]")
@click.option("--subjects", type=options.NATURAL, help="Topics of whole sequences.  [default: 0]")
@click.option("--out", type=options.PATH, metavar="DIR", required=True, help="Where results go.")
@options.columns
@options.words
@options.priors
@options.sampling
@click.option("--runs", "num_runs", type=options.NATURAL, help="Short runs to pool, if needed.")
@click.option("--max-samples", type=options.COUNT, help="[default: by corpus size]")
@click.option("--max-seconds", type=float, help="Do not extend the run past this time.")
@options.workers
def command(file: Path, states: int, topics: int, out: Path, **given: Any) -> None:
    """Fit a file, and write tables and a report.

    FILE is CSV, TSV, JSON, JSON Lines, Parquet or xlsx, with a row for each document and, unless
    options name others, the columns sequence, text and (optionally) time. Or each record lists a
    conversation's messages. `sttm select` helps to choose the numbers of states and topics.
    """
    with folder.claim(out, folder.POSSIBLE_FILES), folder.resumable(out):
        from . import annotated

        corpus, rows = options.read(file, given, keeps_rows=True)
        priors = options.take(given, "alpha", "beta", "gamma")
        model = sttm.STTM(states, topics, num_subjects=given.pop("subjects") or 0, **priors)
        with annotated.keeping(rows, corpus, out):
            del rows
            result = sttm.fit(model, corpus, checkpoint=out / folder.FIT, **options.take(given))
        folder.write_results(result, out)
    print_fit(result)
    folder.say_where(out)
    say(f"Your rows and their states are in {folder.ANNOTATED}. `sttm name` gives states names.")
