"""`sttm compare`."""

from pathlib import Path

import click

import sttm

from ..system.writing import write_csv
from . import folder, options
from .printing import heading, label_width, paragraph, say


@click.command("compare")
@click.argument("place", metavar="FIT", type=options.PATH)
@click.argument("other", type=options.PATH)
@options.table_out
def command(place: Path, other: Path, out: Path | None, overwrite: bool) -> None:
    """Match the states of two fits, and say which repeat.

    FIT and OTHER are folders of `sttm fit`, or saved files. They may differ in their seeds, their
    sizes, their reading rules or their documents.
    """
    import pandas as pd

    from ..plots.picture import percent, shorten

    fits = [folder.load_finished(each, out, overwrite) for each in (place, other)]
    table, width = sttm.compare(*fits), label_width(*fits)
    if out:
        write_csv(table, out, overwrite=overwrite)
    paragraph(table.attrs["note"])
    heading(
        f"Repeats   Dice  Likeness  Fit    {'State':>{width}}  Share  Agreed  Distinctive words"
    )
    for row in table.to_dict("records"):
        # Cut and not rounded, so that no figure seems to reach a limit that it misses.
        figures = (
            "" if pd.isna(row[n]) else f"{row[n]:.6f}"[:4] for n in ("dice", "word_likeness")
        )
        is_pair = not (pd.isna(row["state"]) or pd.isna(row["other_state"]))
        verdict = "yes" if row["repeats"] else "in part" if is_pair else "no match"
        lead = "{:8}  {:4}  {:>8}".format(verdict, *figures)
        if not pd.isna(row["nearest"]):
            lead = f"no match (nearest {row['nearest']})"
        for name, side in (("first", ""), ("other", "other_")):
            if not pd.isna(state := row[f"{side}state"]):
                share, agreed = percent(row[f"{side}share"]), row[f"{side}agreed"]
                say(
                    f"{lead:24}  {name}  {state:>{width}}  {share:>5}  "
                    f"{'yes' if agreed else 'no':6}  {shorten(row[f'{side}words'], 54)}"
                )
                lead = ""
    if out:
        say(f"\nWrote {out}.")
