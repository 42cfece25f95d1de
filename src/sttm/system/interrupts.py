"""Ctrl-C that is never lost.

Python raises KeyboardInterrupt wherever the main thread happens to be, and drops it if that is a
finaliser or a callback of the garbage collector. JAX adds such a callback, so this is common.
"""

import signal
import sys
from _thread import interrupt_main
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader
from threading import Timer, current_thread, main_thread
from traceback import walk_stack
from types import FrameType

Handler = Callable[[int, FrameType | None], object]

_RETRY_SECONDS = 0.05
_EXTENSION_LOADING = (
    ExtensionFileLoader.create_module.__code__,
    ExtensionFileLoader.exec_module.__code__,
)


@contextmanager
def hold_ctrl_c() -> Iterator[Callable[[], None]]:
    """Make Ctrl-C wait for a call of the yielded function, the block's end, or another Ctrl-C."""
    waiting = False

    def on_signal(number: int, frame: FrameType | None) -> None:
        nonlocal waiting
        if waiting:
            deliver()
        else:
            waiting = True

    def deliver() -> None:
        nonlocal waiting
        if waiting:
            waiting = False
            earlier(signal.SIGINT, None)

    with _handled_by(on_signal) as earlier:
        yield deliver
    deliver()


@contextmanager
def insist_on_ctrl_c() -> Iterator[None]:
    """Make Ctrl-C end the block with KeyboardInterrupt, in code that has no place to poll."""
    pressed, earlier_hook = False, sys.unraisablehook
    retries: list[Timer] = []

    def retry() -> None:
        retries.append(Timer(_RETRY_SECONDS, interrupt_main))
        retries[-1].start()

    def on_signal(number: int, frame: FrameType | None) -> None:
        nonlocal pressed
        pressed = True
        # An exception while jaxlib's extension loads aborts the process.
        if frame and any(caller.f_code in _EXTENSION_LOADING for caller, _ in walk_stack(frame)):
            retry()
        else:
            earlier(number, frame)

    def on_dropped(dropped: sys.UnraisableHookArgs) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            retry()
        else:
            earlier_hook(dropped)

    with _handled_by(on_signal) as earlier:
        sys.unraisablehook = on_dropped
        try:
            yield
        finally:
            sys.unraisablehook = earlier_hook
            for timer in retries:
                timer.cancel()
            # A library may have swallowed the interrupt, or turned it into another error.
            if pressed:
                raise KeyboardInterrupt


@contextmanager
def _handled_by(handler: Handler) -> Iterator[Handler]:
    """Yield the handler that this one replaces. Where Python handles no Ctrl-C, change nothing."""
    earlier = signal.getsignal(signal.SIGINT)
    if not callable(earlier) or current_thread() is not main_thread():
        yield signal.default_int_handler
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield earlier
    finally:
        signal.signal(signal.SIGINT, earlier)
