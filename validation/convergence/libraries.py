"""Imports of the libraries that expect a writable home folder, which a cluster may not have."""

import logging
import os
from importlib import import_module
from types import ModuleType


def load_arviz() -> ModuleType:
    """Import ArviZ, which is slow, when it is first needed."""
    prepare_matplotlib()
    return import_module("arviz")


def prepare_matplotlib() -> None:
    """Let matplotlib settle on its folders. If they are temporary, it need not tell anyone."""
    log = logging.getLogger("matplotlib")
    log.addFilter(only_errors := lambda record: record.levelno >= logging.ERROR)
    # It would otherwise pass its temporary folder on to every child process.
    had_folder = "MPLCONFIGDIR" in os.environ
    try:
        matplotlib = import_module("matplotlib")
        matplotlib.get_configdir(), matplotlib.get_cachedir()
    finally:
        log.removeFilter(only_errors)
        if not had_folder:
            os.environ.pop("MPLCONFIGDIR", None)
