"""The command line. Each command is a module here that exposes `command`."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from sttm.interrupts import insist_on_ctrl_c
from sttm.model.errors import InputError

# In the order that `sttm --help` lists them.
COMMANDS = [
    "demo",
    "fit",
    "resume",
    "report",
    "score",
    "predict",
    "select",
    "verify",
    "check",
]

BAD_INPUT, INTERRUPTED = 2, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f".{cmd_name}", __name__).command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_commands(ctx, formatter)
        formatter.write_paragraph()
        formatter.write_text("Exit status: 0 done, 1 a check found a fault, 2 bad input.")

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with insist_on_ctrl_c():
                return super().invoke(ctx)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:
            # click would exit with 1, which here means that a check found a fault.
            click.echo("\nInterrupted.", err=True)
            ctx.exit(INTERRUPTED)


@click.group("sttm", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sttm")
def main() -> None:
    """Fit the state transition topic model, and check derivations of Gibbs samplers."""
    # A word that the terminal cannot show must not end a run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
