"""An MkDocs hook that lays the source out for mkdocstrings, which reads it without running it."""

import shutil
import tomllib
from importlib import import_module
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority

ROOT = Path(__file__).parents[1]
COPY = ROOT / "build" / "manual"


@event_priority(100)
def on_config(config: MkDocsConfig) -> None:
    """Copy the packages as the wheel has them, with their lazy names as plain imports."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    shutil.rmtree(COPY, ignore_errors=True)
    for package, folder in sorted(project["tool"]["setuptools"]["package-dir"].items()):
        copy = COPY.joinpath(*package.split("."))
        shutil.copytree(ROOT / folder, copy, ignore=shutil.ignore_patterns("__pycache__"))
        with (copy / "__init__.py").open("a", encoding="utf-8") as file:
            for name, module in import_module(package)._MODULE_OF.items():
                print(f"from {module} import {name}", file=file)
