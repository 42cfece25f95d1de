"""Imports of the libraries that expect a writable home folder, which a cluster may not have."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from tempfile import TemporaryDirectory
from types import ModuleType


def load_arviz() -> ModuleType:
    """Import ArviZ, which is slow, without version 0.23's daily notice about version 1."""
    prepare_matplotlib()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
        try:
            return import_module("arviz")
        except OSError:  # It could not write down the day of that notice.
            with TemporaryDirectory() as folder, _restoring("XDG_CACHE_HOME"):
                os.environ["XDG_CACHE_HOME"] = folder
                return import_module("arviz")


def prepare_matplotlib() -> None:
    """Let matplotlib settle on its folders. If they are temporary, it need not tell anyone."""
    log = logging.getLogger("matplotlib")
    log.addFilter(only_errors := lambda record: record.levelno >= logging.ERROR)
    try:
        with _restoring("MPLCONFIGDIR"):
            matplotlib = import_module("matplotlib")
            matplotlib.get_configdir(), matplotlib.get_cachedir()
    finally:
        log.removeFilter(only_errors)


@contextmanager
def _restoring(variable: str) -> Iterator[None]:
    earlier = os.environ.get(variable)
    try:
        yield
    finally:
        if earlier is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = earlier
