"""Execute the notebooks: `python -m notebooks.run [--write] [NAME...]`."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

import sttm

FOLDER = Path(__file__).parent
SECONDS_FOR_A_CELL = 900


def reason_to_skip(notebook: nbformat.NotebookNode) -> str | None:
    """Why a notebook cannot run here. Nothing is ever downloaded."""
    if any("load_persuasion(" in cell.source for cell in notebook.cells):
        try:
            sttm.load_persuasion(download=False)
        except sttm.InputError as error:
            return str(error)
    return None


def execute(notebook: nbformat.NotebookNode) -> None:
    """Run every cell, and put its outputs in the notebook."""
    with TemporaryDirectory() as sockets:
        # With no folders of kernels to search, Jupyter uses this interpreter.
        only_this = KernelSpecManager(kernel_dirs=[])
        kernel = AsyncKernelManager(
            kernel_spec_manager=only_this, transport="ipc", ip=f"{sockets}/kernel"
        )
        client = NotebookClient(
            notebook, kernel, timeout=SECONDS_FOR_A_CELL, record_timing=False, coalesce_streams=True
        )
        client.execute(cwd=str(FOLDER), cleanup_kc=True)


def warnings_in(notebook: nbformat.NotebookNode) -> str:
    """What the cells wrote to stderr, which tends to hold the paths of one machine."""
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return "".join(output.text for output in outputs if output.get("name") == "stderr")


def run(path: Path, write: bool) -> bool:
    """Run one notebook, print how it went, and return whether all is well."""
    notebook = nbformat.read(path, as_version=4)
    if reason := reason_to_skip(notebook):
        click.echo(f"{path.name}: skipped. {reason}")
        return True
    began = time.monotonic()
    try:
        execute(notebook)
    except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        click.echo(f"{path.name}: FAILED.\n{error}")
        return False
    if write:
        if warnings := warnings_in(notebook):
            click.echo(f"{path.name}: NOT WRITTEN, since its outputs hold warnings.\n{warnings}")
            return False
        nbformat.write(notebook, path)
    click.echo(f"{path.name}: passed in {time.monotonic() - began:.0f} s.")
    return True


@click.command()
@click.argument("names", nargs=-1)
@click.option("--write", is_flag=True, help="Store the new outputs in the notebooks.")
def main(names: tuple[str, ...], write: bool) -> None:
    """Execute every notebook, or those whose file names start with one of NAMES."""
    paths = sorted(FOLDER.glob("*.ipynb"))
    prefixes = tuple(Path(name).name for name in names)
    for prefix in prefixes:
        if not any(path.name.startswith(prefix) for path in paths):
            known = ", ".join(path.stem for path in paths)
            raise click.UsageError(
                f"No notebook's name starts with {prefix!r}. There are: {known}."
            )
    passed = [run(path, write) for path in paths if path.name.startswith(prefixes or "")]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
