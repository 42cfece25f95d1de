import signal
import weakref

import pytest


@pytest.fixture
def ctrl_c():
    """A function that presses Ctrl-C, even in a background job, which starts by ignoring it."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, earlier)


@pytest.fixture
def unraisable_ctrl_c(ctrl_c):
    """Press it in a finaliser, where Python drops exceptions, as it does in JAX's GC callback."""
    return lambda: weakref.finalize(set(), ctrl_c)
