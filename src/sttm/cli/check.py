"""sttm check: test the conditionals in a Python file against the model beside them."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from sttm.model.errors import InputError

# What the file may define, and the keyword that it is passed as.
_OPTIONAL = {"cases": "cases", "log_weights": "log_weights", "sweep_order": "order"}
_FOR_STEPS = {"cases", "tolerance", "seed"}


@click.command("check", short_help="Check a derivation of Gibbs conditionals against its model.")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option(
    "--conditionals",
    "name",
    default="conditionals",
    metavar="NAME",
    help="Check the dict of this name instead of `conditionals`.",
)
@click.option(
    "--step",
    metavar="NAME",
    help="Check the step of this name.  [default: `step`, in a file with no `conditionals`]",
)
@click.option(
    "--max-configurations",
    type=int,
    help="Test a case that has more than this at random configurations.  [default: 16384]",
)
@click.option(
    "--tolerance",
    type=float,
    help="The relative error in odds to put down to rounding.  [default: 1e-6; more with float32]",
)
@click.option("--seed", type=int, help="For random configurations and generated cases.")
def command(file: Path, as_json: bool, name: str, step: str | None, **options: Any) -> None:
    """Run FILE, and compare its conditionals with those that its model implies.

    \b
    FILE defines:
      model         a NumPyro model with Dirichlet or Beta parameters
      conditionals  {site: function(values, index, *args) that returns weights}
      cases         a list of argument tuples (generated if the model is an STTM)
    and may define `log_weights` and `sweep_order`. In place of `conditionals`:
      step          function(values, rng, *args) that changes values in place

    Exit status: 0 no fault found, 1 a fault, 2 bad input, which includes code that
    raises and cases that cannot tell.
    """
    from sttm.validation import StepReport, check_conditionals, check_step
    from sttm.validation.exact.jax_internals import in_float64
    from sttm.validation.exact.user_code import blaming

    # Whatever the file prints must not end up inside the report.
    with redirect_stdout(sys.stderr), in_float64():
        with blaming(f"Running {file}"):
            defined = _run(file)
        if name == "conditionals" and name not in defined and "step" in defined:
            step = step or "step"
        for needed in ("model", step or name):
            if needed not in defined:
                raise InputError(f"{file} does not define `{needed}`. See sttm check --help.")
        options = {key: value for key, value in options.items() if value is not None}
        options |= {keyword: defined[key] for key, keyword in _OPTIONAL.items() if key in defined}
        if step:
            options = {key: options[key] for key in options.keys() & _FOR_STEPS}
        check: Any = check_step if step else check_conditionals
        report = check(defined["model"], defined[step or name], **options)
    click.echo(report.to_json() if as_json else report)
    if not step and callable(defined.get("step")):
        click.echo("`step` was not checked. For that, add --step step.", err=True)
    if isinstance(report, StepReport) and (wrong := report.counterexample) and wrong.problem:
        raise InputError(f"The step {wrong.problem}")
    for found in () if step else report.counterexamples:
        if (found.problem or "").startswith("raised"):
            raise InputError(f"The conditional of {found.site}[{found.index}] {found.problem}")
    if report.inconclusive:
        raise InputError("The check is undecided. The report says why.")
    sys.exit(0 if report.ok else 1)


def _run(file: Path) -> dict[str, Any]:
    """Run the file as a module that can import its neighbours, and return what it defines."""
    module = sys.modules["checked_file"] = ModuleType("checked_file")
    module.__file__ = str(file)
    sys.path.append(str(file.resolve().parent))
    # Compiled afresh: cached bytecode can outlive a quick edit that keeps the file's length.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return vars(module)
