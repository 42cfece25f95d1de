"""A fit as the terminal shows it."""

import shutil
import textwrap
from collections.abc import Iterable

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


def print_table(header: str, rows: Iterable[Iterable[object]]) -> None:
    """Titles are set apart by bars. One that begins with > has its column on the right."""
    titles = header.split("|")
    lines = [
        [printable(str(x)) for x in row] for row in (header.replace(">", "").split("|"), *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    cells = [f"{{:{'>' * (x[0] == '>')}{n}}}" for x, n in zip(titles, widths, strict=True)]
    for place, line in enumerate(lines):
        (say if place else heading)("  ".join(cells).format(*line).rstrip())


def yes(flag: object) -> str:
    return "yes" if flag else "no"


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
    following, rows = fit.transition_matrix(endings=True).drop(columns="end"), list[tuple]()
    for x in fit.state_summary().itertuples():
        moves, share = following.loc[x.Index], with_range(x.share, x.share_lower, x.share_upper)
        likeliest = f"{moves.idxmax()} ({percent(moves.max())})" if moves.max() > 1e-9 else "none"
        trust = yes(x.agreed), percent(x.support)
        rows.append((x.Index, share, *trust, likeliest, percent(x.end), shorten(x.words, 54)))
    print_table(">State|Share (90%)|Agreed|>Support|Likeliest next|>Ends|Distinctive words", rows)
    told = {}
    for state, levels in telling_levels(fit).items():
        shown = (f"{x.variable} = {x.level} ({percent(x.probability)})" for x in levels)
        told[fit.state_labels[state]] = shorten(", ".join(shown), 92)
    if told:
        print_table(">State|Most telling of what is observed", told.items())
    for noun in ["Topic"] + ["Subject"] * bool(fit.model.subjects):
        rows = [
            (x.Index, percent(x.share), yes(x.identified), shorten(with_channel(x), 70))
            for x in getattr(fit, f"{noun.lower()}_summary")().itertuples()
        ]
        print_table(f">{noun}|>Share|Identified|Distinctive words", rows)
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
    rows["passed"] = rows["passed"].map(yes)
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
