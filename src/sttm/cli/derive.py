"""sttm derive: write out the collapsed Gibbs sampler of the model in a Python file."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from sttm.model.errors import InputError

from ..system.writing import require_writable, write_text
from .check import run_file

_OUTPUT = click.Path(dir_okay=False, path_type=Path)


@click.command("derive", short_help="Derive a model's collapsed Gibbs sampler.")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--latex", type=_OUTPUT, metavar="OUT.tex", help="Also write it as a LaTeX document.")
@click.option("--source", type=_OUTPUT, metavar="OUT.py", help="Also write it as a NumPy module.")
@click.option("--overwrite", is_flag=True, help="Replace those files if they exist.")
def command(file: Path, latex: Path | None, source: Path | None, overwrite: bool) -> None:
    """Run FILE, and print the derivation of its model's conditionals.

    \b
    FILE defines:
      model   a NumPyro model
      cases   a list of argument tuples (generated if the model is an STTM)

    The model is read on the largest case, and the result holds for data of any size.
    """
    from sttm.validation import derive
    from sttm.validation.derivation.cases import default_cases, read_cases
    from sttm.validation.deriving.small_case import fullness
    from sttm.validation.exact.jax_internals import in_float64

    outputs = {kind: path for kind, path in (("latex", latex), ("source", source)) if path}
    if len({path.resolve() for path in (file, *outputs.values())}) <= len(outputs):
        raise InputError("FILE, --latex and --source must be different files.")
    for path in outputs.values():
        require_writable(path, overwrite)
    with redirect_stdout(sys.stderr), in_float64():
        defined = run_file(file)
        if "model" not in defined:
            raise InputError(f"{file} does not define `model`. See sttm derive --help.")
        model = defined["model"]
        cases = (
            read_cases(model, defined["cases"]) if "cases" in defined else default_cases(model, 0)
        )
        derivation = derive(model, *max(cases, key=lambda case: fullness(model, case)))
    click.echo(derivation)
    for kind, path in outputs.items():
        write_text(getattr(derivation, kind), path, overwrite)
