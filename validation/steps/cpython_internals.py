"""All that the checker takes from CPython's private layout: what a waiting function still holds.

The iterator of a `for` loop lies on the frame's stack, which no public API shows. On an interpreter
whose layout is not known here nothing is read, and steps are enumerated path by path.

Nothing is written. A slot is followed only in a frame that points back to its own object and code,
and only below the top that the interpreter saved, as its garbage collector would follow it.
"""

import ctypes
import dis
import sys
from functools import lru_cache
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import CodeType, FrameType
from typing import Any, NamedTuple

READABLE = (
    sys.implementation.name == "cpython"
    and (3, 11) <= sys.version_info[:2] <= (3, 13)
    and object.__basicsize__ == 16  # 64 bits, with the GIL and without debugging fields
)
# Offsets of f_frame in PyFrameObject, and of stacktop and localsplus in _PyInterpreterFrame.
_DATA, _TOP, _SLOTS = 24, 64, 72

_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX"}
_NEVER_NEXT = {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD"}
_NEVER_NEXT |= {"JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
_SEE_ALL_LOCALS = {"locals", "vars", "eval", "exec", "super", "f_locals"}


class _Call(NamedTuple):
    needed: list[int]  # the slots that may be read after it: variables, then the stack
    top: int  # the slot above those, where its operands start


def held_values(frame: FrameType) -> list[Any] | None:
    """All that a frame which waits for a call can still use, or None if that cannot be known."""
    call = _calls(frame.f_code).get(frame.f_lasti) if READABLE else None
    if call is None:
        return None
    data = ctypes.c_void_p.from_address(id(frame) + _DATA).value or 0
    header = (ctypes.c_void_p * (_TOP // 8)).from_address(data)
    # The interpreter saves the top in a call from Python straight to Python. In a call through C,
    # which may hold a loop of its own, it is -1.
    top = ctypes.c_int.from_address(data + _TOP).value
    if top != call.top or not {id(frame), id(frame.f_code)}.issubset(header):
        return None
    addresses = (ctypes.c_void_p * top).from_address(data + _SLOTS)
    objects = (ctypes.py_object * top).from_address(data + _SLOTS)
    return [objects[slot] if addresses[slot] else ... for slot in call.needed]


@lru_cache(256)
def _calls(code: CodeType) -> dict[int, _Call]:
    """Each call, by every offset that a frame may show while it waits for it."""
    if code.co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR):
        return {}
    bytecode: Any = dis.Bytecode(code)
    instructions = {instruction.offset: instruction for instruction in bytecode}
    following = dict(zip(instructions, [*instructions][1:], strict=False))
    exits: dict[int, list[tuple[int, bool]]] = {offset: [] for offset in instructions}
    for offset, instruction in instructions.items():
        if instruction.opname not in _NEVER_NEXT and offset in following:
            exits[offset].append((following[offset], False))
        if instruction.opcode in dis.hasjrel:
            exits[offset].append((instruction.argval, True))

    depths, waiting = {0: 0}, [0]
    for offset in waiting:
        for target, jump in exits[offset]:
            if target not in depths:
                opcode, argument = instructions[offset].opcode, instructions[offset].arg
                depths[target] = depths[offset] + dis.stack_effect(opcode, argument, jump=jump)
                waiting.append(target)

    successors = {offset: [target for target, _ in exits[offset]] for offset in instructions}
    for entry in bytecode.exception_entries:
        for offset in instructions.keys() & range(entry.start, entry.end):
            successors[offset].append(entry.target)
    live = _live_variables(instructions, successors)
    shared = {*code.co_cellvars, *code.co_freevars}
    names = list(dict.fromkeys([*code.co_varnames, *code.co_cellvars])) + list(code.co_freevars)
    always = shared if _SEE_ALL_LOCALS.isdisjoint(code.co_names) else set(names)
    calls: dict[int, _Call] = {}
    for offset, instruction in instructions.items():
        if instruction.opname in _CALLS and offset in depths:
            top = len(names) + depths[following[offset]] - 1
            needed = [slot for slot, name in enumerate(names) if name in always | live[offset]]
            call = _Call([*needed, *range(len(names), top)], top)
            calls |= dict.fromkeys(range(offset, following[offset]), call)
    return calls


def _live_variables(
    instructions: dict[int, dis.Instruction], successors: dict[int, list[int]]
) -> dict[int, set[str]]:
    """The variables that may be read, from each instruction on, before they are next set."""
    live: dict[int, set[str]] = {offset: set() for offset in instructions}
    while True:
        before = dict(live)
        for offset, instruction in reversed(instructions.items()):
            names: set[str] = set().union(*(live[target] for target in successors[offset]))
            if instruction.opcode in dis.haslocal:
                named = instruction.argval
                named = named if isinstance(named, tuple) else (named,)
                if instruction.opname == "STORE_FAST_LOAD_FAST":
                    names = (names | {named[1]}) - {named[0]}
                elif instruction.opname.startswith("STORE_FAST"):
                    names -= set(named)
                elif instruction.opname != "LOAD_FAST_AND_CLEAR":  # It only saves, to put back.
                    names |= set(named)
            live[offset] = names
        if live == before:
            return live
