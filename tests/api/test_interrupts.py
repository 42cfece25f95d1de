import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.machinery import ExtensionFileLoader
from types import ModuleType

import pytest

from sttm.system.interrupts import hold_ctrl_c, insist_on_ctrl_c


def test_a_held_ctrl_c_is_raised_once_where_it_is_heeded(ctrl_c):
    with hold_ctrl_c() as heed:
        heed()
        ctrl_c()
        with pytest.raises(KeyboardInterrupt):
            heed()


def test_a_second_ctrl_c_does_not_wait(ctrl_c):
    with hold_ctrl_c():
        ctrl_c()
        with pytest.raises(KeyboardInterrupt):
            ctrl_c()


def test_a_programs_own_handler_decides_what_ctrl_c_does(ctrl_c):
    heard = []
    signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    with hold_ctrl_c():
        ctrl_c()
        assert heard == []
    assert heard == [signal.SIGINT]


@pytest.mark.parametrize("guard", [hold_ctrl_c, insist_on_ctrl_c])
def test_handlers_are_restored_and_left_alone_off_the_main_thread_or_if_ignored(guard, ctrl_c):
    def handler_inside():
        with guard():
            return signal.getsignal(signal.SIGINT)

    hook = sys.unraisablehook
    assert handler_inside() is not signal.default_int_handler
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(handler_inside).result() is signal.default_int_handler
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    assert handler_inside() is signal.SIG_IGN
    assert sys.unraisablehook is hook


@pytest.mark.parametrize("then_fails", [False, True])
def test_a_ctrl_c_that_a_library_swallows_is_still_raised(then_fails, ctrl_c):
    with pytest.raises(KeyboardInterrupt), insist_on_ctrl_c():
        with suppress(KeyboardInterrupt):
            ctrl_c()
        if then_fails:
            raise ImportError


def test_ctrl_c_waits_for_an_extension_to_load(ctrl_c, monkeypatch):
    def load(_):
        ctrl_c()
        steps.append("loaded")

    steps = []
    with pytest.raises(KeyboardInterrupt), insist_on_ctrl_c():
        with monkeypatch.context() as patch:
            patch.setattr("_imp.exec_dynamic", load)
            ExtensionFileLoader("slow", "slow.so").exec_module(ModuleType("slow"))
        for _ in range(3000):
            time.sleep(0.01)
        steps.append("went on")
    assert steps == ["loaded"]
