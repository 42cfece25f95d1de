import runpy
from functools import cache
from pathlib import Path

import pytest

from tests.deriving.zoo import ZOO

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def example():
    """What a file of the gallery defines."""
    return cache(lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py")))


@pytest.fixture(scope="session")
def find(example):
    """A model of the zoo or of the gallery, and its cases."""
    return lambda name: ZOO.get(name) or (example(name)["model"], example(name)["cases"])
