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
    and sys.version_info[:2] in {(3, 14), (3, 15)}
    and object.__basicsize__ == 16  # 64 bits, with the GIL and without debugging fields
)
# Places, in words, of f_frame in PyFrameObject and of the fields of _PyInterpreterFrame.
_DATA = 3
_CODE, _CALLER, _OBJECT, _TOP, _SLOTS = 0, 1, 6, 8, 10
# A slot's two lowest bits say how it holds its object, or that it is itself a number.
_TAG = 0b11

_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX"}
_NEVER_NEXT = {"RETURN_VALUE", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD"}
_NEVER_NEXT |= {"JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
_SEE_ALL_LOCALS = {"locals", "vars", "eval", "exec", "super", "f_locals"}


class _Call(NamedTuple):
    needed: list[int]  # the slots that may be read after it: variables, then the stack
    top: int  # the slot above those, where its operands start


def held_by_caller(callee: FrameType) -> list[Any] | None:
    """All that the frame which waits for this one can still use, or None if that is not known."""
    if not READABLE or (frame := callee.f_back) is None:
        return None
    if (call := _calls(frame.f_code).get(frame.f_lasti)) is None:
        return None
    data = _words(id(frame), _DATA + 1)[_DATA]
    header = _words(data, _SLOTS)
    # A call through C, which may hold a loop of its own, puts another frame between the two.
    if (
        _words(_words(id(callee), _DATA + 1)[_DATA], _SLOTS)[_CALLER] != data
        or header[_OBJECT] != id(frame)
        or header[_CODE] & ~_TAG != id(frame.f_code)
        or header[_TOP] != data + 8 * (_SLOTS + call.top)
    ):
        return None
    slots = _words(data + 8 * _SLOTS, call.top)
    return [_value(slots[slot]) for slot in call.needed]


def _words(address: int, count: int) -> Any:
    return (ctypes.c_uint64 * count).from_address(address)


def _value(bits: int) -> Any:
    if bits & _TAG == _TAG:  # From 3.15, the place of a loop in a list or a tuple.
        return bits >> 2
    return ctypes.py_object.from_buffer(ctypes.c_uint64(bits & ~_TAG)).value if bits > _TAG else ...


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
        if instruction.opcode in dis.hasjump:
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
