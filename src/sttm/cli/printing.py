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


def paragraph(text: str, bullet: str = "") -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    say(textwrap.fill(text, width, initial_indent=bullet, subsequent_indent=" " * len(bullet)))


def label_width(*fits: sttm.Fit) -> int:
    """Of a column of states."""
    return max(len("State"), *(len(str(label)) for fit in fits for label in fit.state_labels))


def print_overview(fit: sttm.Fit) -> None:
    from ..plots.overview import overview

    opening = overview(fit)
    heading(textwrap.fill(opening.headline, shutil.get_terminal_size().columns))
    for place, text in enumerate(opening.found):
        paragraph(text, "- " if place and opening.trust else "")
    if opening.trust:
        heading("How far to trust it")
    for subject, text in opening.trust.items():
        paragraph(f"{subject}. {text}", "- ")


def print_verdict(fit: sttm.Fit) -> None:
    diagnosis = fit.diagnose()
    heading("Technical verdict")
    paragraph(f"{diagnosis.verdict} {diagnosis.advice}")
    for note in diagnosis.notes:
        paragraph(note, "- ")
    paragraph(fit.summary_note)


def print_fit(fit: sttm.Fit) -> None:
    """The overview and, if there are states, those, the topics, ArviZ's summary and the verdict."""
    from ..plots.parts import telling_levels, with_channel
    from ..plots.picture import percent, shorten, with_range

    print_overview(fit)
    if not fit.has_states:
        return
    following = fit.transition_matrix(endings=True).drop(columns="end")
    width = label_width(fit)
    title, ahead = "State".rjust(width), max(width + 7, 14)
    heading(
        f"{title}  Share (90%)   Agreed  Support  {'Likeliest next':{ahead}}  Ends  "
        "Distinctive words"
    )
    for row in fit.state_summary().itertuples():
        moves, share = following.loc[row.Index], (row.share, row.share_lower, row.share_upper)
        likeliest = f"{moves.idxmax()} ({percent(moves.max())})" if moves.max() > 1e-9 else "none"
        say(
            f"{row.Index:>{width}}  {with_range(*share):12}  {'yes' if row.agreed else 'no':6}  "
            f"{percent(row.support):>7}  {likeliest:{ahead}}  {percent(row.end):>4}  "
            f"{shorten(row.words, 54)}"
        )
    if fit.corpus.observations:
        heading(f"{title}  Most telling of what is observed")
        for state, levels in telling_levels(fit.numbered).items():
            shown = (f"{x.variable} = {x.level} ({percent(x.probability)})" for x in levels)
            say(f"{fit.state_labels[state]:>{width}}  {shorten(', '.join(shown), 92)}")
    summaries = {"Topic": fit.topic_summary()}
    summaries |= {"Subject": fit.subject_summary()} if fit.model.subjects else {}
    for noun, summary in summaries.items():
        heading(f"{noun}  Share  Identified  Distinctive words")
        for row in summary.itertuples():
            found, words = "yes" if row.identified else "no", shorten(with_channel(row), 70)
            say(f"{row.Index:{len(noun)}}  {percent(row.share):>5}  {found:10}  {words}")
    print_convergence(fit)
    print_verdict(fit)


def print_convergence(fit: sttm.Fit) -> None:
    """ArviZ's statistics of the scalars, and the worst in each family of the other quantities."""
    import pandas as pd

    diagnosis = fit.diagnose()
    table, families = diagnosis.table, diagnosis.summary()
    # The many priors of further parts are left to their families.
    priors = fit.model.learned_priors if len(fit.model.prior_names) == 3 else ["gamma"]
    scalars = table[table.index.isin(["log_joint", "log_likelihood", *priors])]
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
