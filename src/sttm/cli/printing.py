"""A fit as the terminal shows it."""

import shutil
import textwrap

import click

import sttm

from ..system.writing import printable


def say(text: str) -> None:
    click.echo(printable(text))


def heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def paragraph(text: str) -> None:
    say(textwrap.fill(text, min(shutil.get_terminal_size().columns, 100)))


def print_verdict(fit: "sttm.Fit") -> None:
    diagnosis = fit.diagnose()
    heading("Verdict")
    for text in (f"{diagnosis.verdict} {diagnosis.advice}", *diagnosis.notes, fit.summary_note):
        paragraph(text)


def print_fit(fit: "sttm.Fit") -> None:
    """The states, the topics, ArviZ's summary, and last, where the eye rests, the verdict."""
    from ..plots.picture import percent, shorten

    following = fit.transition_matrix(endings=True).drop(columns="end")
    heading("State  Share  Chains agree  Likeliest next  Ends  Distinctive words")
    for row in fit.state_summary().itertuples():
        moves, agreed = following.loc[row.Index], "yes" if row.agreed else "no"
        if fit.num_chains > 1:
            agreed += f" ({percent(fit.diagnose().state_agreement[row.Index])})"
        likeliest = f"{moves.idxmax()} ({percent(moves.max())})" if moves.max() > 1e-9 else "none"
        say(
            f"{row.Index:5}  {percent(row.share):>5}  {agreed:12}  {likeliest:14}  "
            f"{percent(row.end):>4}  {shorten(row.words, 64)}"
        )
    heading("Topic  Share  Identified  Distinctive words")
    for row in fit.topic_summary().itertuples():
        found = "yes" if row.identified else "no"
        say(f"{row.Index:5}  {percent(row.share):>5}  {found:10}  {shorten(row.words, 70)}")
    print_convergence(fit)
    print_verdict(fit)


def print_convergence(fit: "sttm.Fit") -> None:
    """ArviZ's statistics of the scalars, and the worst in each family of the other quantities."""
    import pandas as pd

    diagnosis = fit.diagnose()
    table, families = diagnosis.table, diagnosis.summary()
    scalars = table[table.index.isin(["log_joint", "log_likelihood", *fit.model.learned_priors])]
    families = families.drop(scalars["family"].unique())
    families.index = [f"{name} (worst of {n})" for name, n in families["quantities"].items()]
    rows = pd.concat([scalars, families]).rename_axis(None)
    rows["passed"] = rows["passed"].map({True: "yes", False: "no"})
    rows.loc[~rows["decisive"], "passed"] += "*"
    formats = {"mean": "{:.6g}", "sd": "{:.3g}", "mcse": "{:.2g}"}
    formats |= {"ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}", "passed": "{:3}"}
    formatters = {name: pattern.format for name, pattern in formats.items()}
    heading(
        f"ArviZ summary of label-free quantities ({fit.num_chains} x {fit.num_samples:,} draws)"
    )
    click.echo(rows[list(formats)].to_string(formatters=formatters, na_rep=""))
    if not rows["decisive"].all():
        click.echo("* Depends on the topics, so it does not count toward the verdict.")
