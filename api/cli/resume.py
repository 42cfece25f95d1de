"""`sttm resume`."""

from pathlib import Path

import click

import sttm
from sttm.cli import folder, options
from sttm.cli.printing import print_fit
from sttm.writing import clear_drafts


@click.command("resume")
@click.argument("place", metavar="FIT", type=options.PATH)
@click.option("--samples", type=options.COUNT, help="Take N more draws a chain.")
@options.workers
def command(place: Path, samples: int | None, workers: int | None) -> None:
    """Finish an interrupted fit, or make one longer.

    FIT is the folder of `sttm fit`, whose tables and report are then written afresh, or a saved
    file. The result is the same as that of a run that never stopped.
    """
    file = folder.fit_file(place)
    with folder.resumable(place):
        fit = sttm.load(file).resume(samples, workers=workers, checkpoint=file, overwrite=True)
        if place.is_dir():
            for name in folder.FILES:
                clear_drafts(place / name)
            folder.write_results(fit, place)
    print_fit(fit)
    folder.say_where(place)
