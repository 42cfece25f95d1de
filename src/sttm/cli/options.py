"""Options that several commands share. Those left out reach the Python function as absent."""

import csv
import re
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

import sttm
from sttm.model.errors import InputError

from .. import defaults

Decorator = Callable[[Any], Any]


class Whole(click.ParamType):
    """A whole number with a floor, which unlike `click.IntRange` does not clutter the help."""

    name = "n"

    def __init__(self, least: int) -> None:
        self.range = click.IntRange(least)

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        return self.range.convert(click.INT.convert(value, param, ctx), param, ctx)


PATH = click.Path(path_type=Path)
COUNT, NATURAL = Whole(1), Whole(0)


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


file_format = together(
    click.option("--encoding", metavar="NAME", help="For text that is not UTF-8."),
    click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read."),
)

columns = together(
    click.option("--sequence", metavar="COLUMN", help="Which sequence a document is in."),
    click.option("--text", metavar="COLUMN", help="The documents."),
    click.option("--messages", metavar="FIELD", help="The list of messages in nested data."),
    click.option("--time", metavar="COLUMN", help="Numbers or dates to sort documents by."),
    click.option("--row-order", is_flag=True, help="Keep the order of the rows; ignore times."),
    click.option("--context", metavar="COLUMN", help="Give each value its own transition table."),
    click.option("--channel", metavar="COLUMN", help="Give each value its own words and topics."),
    click.option(
        "--observed", metavar="COLUMN,...", multiple=True, help="Categories that a state emits."
    ),
    click.option("--time-format", metavar="FORMAT", help="Such as '%d/%m/%Y %H:%M'."),
    file_format,
)

words = together(
    click.option("--step", metavar="LENGTH", help="Give one state to each interval, such as 7D."),
    click.option(
        "--form", metavar="NAME,...", multiple=True, help=f"Observe {', '.join(defaults.FORMS)}."
    ),
    click.option("--keep-case", is_flag=True, help="Do not lower-case."),
    click.option("--stop-words", type=PATH, metavar="FILE", help="Words to drop, one a line."),
    click.option("--min-count", type=COUNT, help="Drop words seen fewer times."),
    click.option("--max-share", type=float, help="Drop words in over this share of documents."),
    click.option("--max-words", type=COUNT, help="Keep only the commonest words."),
)

priors = together(
    click.option("--alpha", type=float, help="Prior on a state's topics; else learned."),
    click.option("--beta", type=float, help="Prior on a topic's words; else learned."),
    click.option("--gamma", type=float, help="Prior on transitions; else learned."),
)

sampling = together(
    click.option(
        "--sampler",
        type=click.Choice(list(defaults.SAMPLERS)),
        help=f"[default: {defaults.SAMPLER}]",
    ),
    click.option("--chains", "num_chains", type=COUNT, help="Independent chains."),
    click.option("--warmup", "num_warmup", type=NATURAL, help="Sweeps to discard."),
    click.option("--samples", "num_samples", type=COUNT, help="Draws a chain."),
    click.option("--seed", type=NATURAL, help="[default: 0]"),
)

workers = click.option("--workers", type=COUNT, help="Threads, which never change the result.")

table_out = together(
    click.option("--out", type=PATH, metavar="FILE", help="The CSV file to write."),
    click.option("--overwrite", is_flag=True, help="Replace that file if it exists."),
)

_READING = "sequence", "text", "messages", "time", "context", "channel"
_FORMAT = "time_format", "encoding", "sheet"
_SHAPING = ("step", "min_count", "max_share", "max_words")


def take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove these options, or all of them, and return those that were given."""
    taken = {name: options.pop(name, None) for name in names or list(options)}
    return {name: value for name, value in taken.items() if value is not None}


def read(
    file: Path, options: dict[str, Any], like: sttm.Corpus | None = None, keeps_rows: bool = False
) -> tuple[sttm.Corpus, Any]:
    """Read a corpus by the `columns` and `words` options, which this removes, and describe it.

    With `keeps_rows`, all the file's rows come with it, since a pipe cannot be read twice.
    """
    from ..reading.corpus import read_source

    given = take(options, *_READING, *_FORMAT, *_SHAPING)
    if observed := options.pop("observed", ()):
        given["observed"] = [name for row in csv.reader(observed) for name in row]
    if form := options.pop("form", ()):
        given["form"] = " ".join(form).replace(",", " ").split()
    if options.pop("row_order"):
        if "time" in given:
            raise InputError("--time and --row-order contradict each other. Give one.")
        given["time"] = False
    if options.pop("keep_case", False):
        given["lowercase"] = False
    if (listing := options.pop("stop_words", None)) is not None:
        try:
            entries = listing.read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot read {listing} as a UTF-8 list of words: {error}") from error
        # Snowball's lists put comments after a bar, and Lucene's after a hash.
        given["stop_words"] = re.findall(r"[^\s,;]+", re.sub(r"(\||(?<!\S)#).*", "", entries))

    corpus, rows = read_source(file, given | {"like": like}, keeps_rows)
    click.echo(f"Read {file}: {repr(corpus).removeprefix('Corpus(')[:-1]}.", err=True)
    for note in corpus.notes:
        click.echo(f"  {note}", err=True)
    return corpus, rows
