"""A fit as the terminal shows it."""

import shutil
import textwrap
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from sttm.result import Fit


def heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def paragraph(text: str) -> None:
    click.echo(textwrap.fill(text, min(shutil.get_terminal_size().columns, 100)))


def print_verdict(fit: "Fit") -> None:
    diagnosis = fit.diagnose()
    heading("Verdict")
    for text in (f"{diagnosis.verdict} {diagnosis.advice}", *diagnosis.notes, fit.summary_note):
        paragraph(text)


def print_fit(fit: "Fit") -> None:
    """The states, the topics, ArviZ's summary, and last, where the eye rests, the verdict."""
    from sttm.plots.picture import percent, shorten

    following = fit.transition_matrix()
    heading("State  Share  Chains agree  Likeliest next  Distinctive words")
    for row in fit.state_summary().itertuples():
        moves = following.loc[row.Index]
        click.echo(
            f"{row.Index:5}  {percent(row.share):>5}  {'yes' if row.agreed else 'no':12}  "
            f"{f'{moves.idxmax()} ({percent(moves.max())})':14}  {shorten(row.words, 70)}"
        )
    heading("Topic  Share  Identified  Distinctive words")
    for row in fit.topic_summary().itertuples():
        click.echo(
            f"{row.Index:5}  {percent(row.share):>5}  {'yes' if row.identified else 'no':10}  "
            f"{shorten(row.words, 70)}"
        )
    print_convergence(fit)
    print_verdict(fit)


def print_convergence(fit: "Fit") -> None:
    heading(f"ArviZ summary of {fit.num_chains} x {fit.num_samples:,} draws: each family's worst")
    formats = {"r_hat": "{:.3f}".format, "ess_bulk": "{:.0f}".format, "ess_tail": "{:.0f}".format}
    summary = fit.diagnose().summary().rename_axis(None)
    click.echo(summary.to_string(formatters=formats, na_rep="-"))
