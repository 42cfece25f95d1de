"""Eight float64 values that compiled loops treat as one.

A loop over 20 states or 50 topics is too short for LLVM to vectorise well by itself. `Lanes` is an
LLVM vector, which runs on any CPU at whatever width it has. It takes + - * / like a number, and
== and < give 1.0 or 0.0, so a formula written for one state also works on eight at once.
Tables are padded to a multiple of `WIDTH` along their last axis.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_jitable, register_model
from numpy.typing import NDArray

from .compiling import item_pointer

WIDTH = 8
Lanes = Any
# Numba supplies an intrinsic's first argument, which its type hints do not allow for.
intrinsic: Any = extending.intrinsic

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)
# Adding this to a whole number leaves the number's biased exponent in the lowest bits.
_EXPONENT_SHIFT = 2.0**52 + 1023


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, _DOUBLES)


@register_jitable
def padded(size: int) -> int:
    """The next multiple of WIDTH."""
    return -(-size // WIDTH) * WIDTH


@register_jitable
def table(rows: int, columns: int, dtype: Any) -> NDArray[Any]:
    """Zeros with padded rows, aligned so that no load straddles two cache lines."""
    size = rows * padded(columns)
    buffer = np.zeros(size + 64, dtype)
    start = (64 - np.int64(buffer.ctypes.data) % 64) // buffer.itemsize
    return buffer[start : start + size].reshape(rows, padded(columns))


def _constant(vector_type: Any, value: float) -> Any:
    return ir.Constant(vector_type, [value] * WIDTH)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    """Rearrange lanes. Index WIDTH gives zero."""
    return builder.shuffle_vector(vector, _constant(_DOUBLES, 0.0), ir.Constant(_INDICES, order))


def _widen(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == _LANES:
        return value
    scalar = context.cast(builder, value, value_type, types.float64)
    first = builder.insert_element(_constant(_DOUBLES, 0.0), scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * WIDTH)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    element = item_pointer(context, builder, array_type, array, list(arguments[1:3]))
    vector = ir.VectorType(context.get_data_type(array_type.dtype), WIDTH)
    return builder.bitcast(element, vector.as_pointer())


def _is_table(array: Any, *dtypes: Any) -> bool:
    return array.ndim == 2 and array.layout == "C" and array.dtype in dtypes


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + WIDTH], from float64 or int32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.load(_address(context, builder, signature, arguments), align=4)
        return vector if array.dtype == types.float64 else builder.sitofp(vector, _DOUBLES)

    if not _is_table(array, types.float64, types.int32):
        return None
    return _LANES(array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """array[row, column : column + WIDTH] = value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _widen(context, builder, arguments[3], value)
        builder.store(vector, _address(context, builder, signature, arguments), align=8)

    if not _is_table(array, types.float64):
        return None
    return types.none(array, types.intp, types.intp, value), generate


@intrinsic
def positive_cells(_: Any, array: Any, row: Any, column: Any) -> Any:
    """A bit for each positive count in array[row, column : column + WIDTH]. It needs no padding."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = context.make_array(array)(context, builder, arguments[0]).shape
        left = builder.sub(builder.extract_value(shape, 1), arguments[2])
        places = ir.Constant(_DOUBLES, [*map(float, range(WIDTH))])
        within = builder.fcmp_ordered("<", places, _widen(context, builder, left, types.intp))
        address, zeros = _address(context, builder, signature, arguments), _constant(_INDICES, 0)
        given = address, ir.IntType(32)(4), within, zeros
        kind = ir.FunctionType(_INDICES, [each.type for each in given])
        masked = builder.module.declare_intrinsic(f"llvm.masked.load.v{WIDTH}i32.p0", fnty=kind)
        return _as_bits(builder, builder.icmp_signed(">", builder.call(masked, given), zeros))

    if not _is_table(array, types.int32):
        return None
    return types.int64(array, types.intp, types.intp), generate


@intrinsic
def take_lane(_: Any, bits: Any) -> Any:
    """The lowest lane that has its bit set, and the other bits."""
    result = types.UniTuple(types.int64, 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (given,) = arguments
        others = builder.and_(given, builder.sub(given, given.type(1)))
        return context.make_tuple(builder, result, [builder.cttz(given, ir.IntType(1)(1)), others])

    return result(types.int64), generate


def _operation(result: Any, build: Callable[..., Any]) -> Any:
    """Make `build(builder, lanes)` callable from compiled code, on lanes or a number."""

    @intrinsic
    def operation(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return build(builder, _widen(context, builder, arguments[0], value))

        return result(value), generate

    return operation


def _on_both(build: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return build(builder, *(_widen(context, builder, *pair) for pair in pairs))

    return generate


def _binary(build: Callable[..., Any]) -> Any:
    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        return _LANES(left, right), _on_both(build)

    return operation


def _define(symbols: tuple[Any, ...], build: Callable[..., Any]) -> None:
    """Unlike an `overload`, this compiles no function for each pair of types."""
    for symbol in symbols:
        extending.type_callable(symbol)(
            lambda _: lambda left, right: _LANES if _LANES in (left, right) else None
        )
        extending.lower_builtin(symbol, _LANES, _LANES)(_on_both(build))
        for scalar in (types.Number, types.Boolean):
            extending.lower_builtin(symbol, _LANES, scalar)(_on_both(build))
            extending.lower_builtin(symbol, scalar, _LANES)(_on_both(build))


def _fusing(instruction: str) -> Callable[..., Any]:
    """A product and a sum may then be one instruction, which rounds once and is twice as fast."""
    return lambda builder, left, right: getattr(builder, instruction)(
        left, right, flags=["contract"]
    )


def _indicator(comparison: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.select(
        builder.fcmp_ordered(comparison, left, right),
        _constant(_DOUBLES, 1.0),
        _constant(_DOUBLES, 0.0),
    )


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _reduction(combine: Callable[..., Any]) -> Any:
    def build(builder: Any, vector: Any) -> Any:
        for distance in (4, 2, 1):
            partner = _shuffle(builder, vector, [lane ^ distance for lane in range(WIDTH)])
            vector = combine(builder, vector, partner)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _operation(types.float64, build)


def _running_sum(builder: Any, vector: Any) -> Any:
    for distance in (1, 2, 4):
        earlier = [lane - distance if lane >= distance else WIDTH for lane in range(WIDTH)]
        vector = builder.fadd(vector, _shuffle(builder, vector, earlier))
    return vector


def _as_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(64))


def _positive_lanes(builder: Any, vector: Any) -> Any:
    return _as_bits(builder, builder.fcmp_ordered(">", vector, _constant(_DOUBLES, 0.0)))


def _square_root(builder: Any, vector: Any) -> Any:
    signature = ir.FunctionType(_DOUBLES, [_DOUBLES])
    root = builder.module.declare_intrinsic(f"llvm.sqrt.v{WIDTH}f64", fnty=signature)
    return builder.call(root, [vector])


def _mantissa(builder: Any, vector: Any) -> Any:
    fraction = builder.and_(builder.bitcast(vector, _BITS), _constant(_BITS, 2**52 - 1))
    return builder.bitcast(builder.or_(fraction, _constant(_BITS, 1023 << 52)), _DOUBLES)


def _exponent(builder: Any, vector: Any) -> Any:
    biased = builder.lshr(builder.bitcast(vector, _BITS), _constant(_BITS, 52))
    shifted = builder.bitcast(builder.or_(biased, _constant(_BITS, (1023 + 52) << 52)), _DOUBLES)
    return builder.fsub(shifted, _constant(_DOUBLES, _EXPONENT_SHIFT))


def _power_of_two(builder: Any, vector: Any) -> Any:
    bounded = _larger(builder, vector, _constant(_DOUBLES, -1023.0))
    biased = builder.bitcast(builder.fadd(bounded, _constant(_DOUBLES, _EXPONENT_SHIFT)), _BITS)
    return builder.bitcast(builder.shl(biased, _constant(_BITS, 52)), _DOUBLES)


_define((operator.add, operator.iadd), _fusing("fadd"))
_define((operator.sub, operator.isub), _fusing("fsub"))
_define((operator.mul, operator.imul), _fusing("fmul"))
_define((operator.truediv,), ir.IRBuilder.fdiv)
_define((operator.eq,), _indicator("=="))
_define((operator.lt,), _indicator("<"))

# The same number in every lane, and first, first + 1, ... across the lanes.
repeated = _operation(_LANES, lambda _, vector: vector)
numbered = _operation(
    _LANES,
    lambda builder, first: builder.fadd(first, ir.Constant(_DOUBLES, [*map(float, range(WIDTH))])),
)
larger = _binary(_larger)
square_root = _operation(_LANES, _square_root)
total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(_larger)
running_sum = _operation(_LANES, _running_sum)
last = _operation(
    types.float64,
    lambda builder, vector: builder.extract_element(vector, ir.IntType(32)(WIDTH - 1)),
)
positive_lanes = _operation(types.int64, _positive_lanes)
count_positive = _operation(
    types.int64, lambda builder, vector: builder.ctpop(_positive_lanes(builder, vector))
)
# For x > 0, x = mantissa(x) * power_of_two(exponent(x)) exactly. Powers below -1022 give 0.
mantissa = _operation(_LANES, _mantissa)
exponent = _operation(_LANES, _exponent)
power_of_two = _operation(_LANES, _power_of_two)
