"""The tests compile thousands of tiny JAX programs, many alike, and run each for a moment."""

import os

import pytest

os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")


@pytest.fixture(scope="session", autouse=True)
def compile_each_program_once(tmp_path_factory):
    import jax  # It reads the variable above when it is imported.

    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("jax")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
