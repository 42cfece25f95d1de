"""How each output of a traced function depends on its inputs, proved from the jaxpr.

Numbers alone cannot show that a probability is an untouched parameter: `clip(theta, 1e-4)` equals
`theta` at almost any point one tries. A function built from arithmetic, powers and logs has no such
corners, so its value at a random point settles what it is.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import Literal, subjaxprs

from .jax_internals import inner_jaxprs, scan_operands
from .user_code import is_low_precision

AFFINE = "affine"

_MOVES = {
    *("broadcast_in_dim", "concatenate", "copy", "dynamic_slice", "dynamic_update_slice"),
    *("gather", "pad", "reshape", "rev", "scatter", "select_n", "slice", "split", "squeeze"),
    *("stack", "stop_gradient", "tile", "transpose", "unstack", "device_put"),
}
_SUMS = {"add", "add_any", "cumsum", "neg", "reduce_sum", "scatter-add", "sub"}
LOGS = {"log", "log1p"}
PRODUCTS = {
    *(AFFINE, *_SUMS, *LOGS, "cumprod", "div", "dot_general", "exp", "integer_pow", "mul"),
    *("reduce_prod", "square"),
}
_FACTORISATIONS = {"cholesky", "custom_linear_solve", "lu", "triangular_solve"}
SMOOTH = {*PRODUCTS, *_FACTORISATIONS, "pow", "rsqrt", "sqrt"}
# A higher power of a probability is too flat for a random point to see.
_HIGHEST_POWER = 8
_CALLS = {"checkpoint", "closed_call", "custom_jvp_call", "custom_vjp_call", "jit", "remat2"}


class Use(NamedTuple):
    """How an input reaches a value: affinely, or through a named operation among others."""

    source: str
    form: str


Uses = frozenset[Use]


def follow_inputs(jaxpr: Any, sources: Sequence[str | None]) -> tuple[list[Uses], int]:
    """The uses behind each output, and the size of the largest array that has any.

    `sources` names each input, or is None to hold it fixed.
    """
    known = _propagate(jaxpr, [frozenset([Use(name, AFFINE)] if name else []) for name in sources])
    sizes = [getattr(value.aval, "size", 1) for value, uses in known.items() if uses]
    return _look_up(known, jaxpr.outvars), max([1, *sizes])


def has_low_precision(jaxpr: Any) -> bool:
    """Whether any number in the computation is held in fewer than 64 bits."""
    return any(
        is_low_precision(variable.aval)
        for equation in jaxpr.eqns
        for variable in (*equation.invars, *equation.outvars)
    ) or any(map(has_low_precision, subjaxprs(jaxpr)))


def factorises(jaxpr: Any) -> bool:
    """Whether the computation factorises or solves with any matrix."""
    names = {equation.primitive.name for equation in jaxpr.eqns}
    return bool(names & {*_FACTORISATIONS, "eigh", "qr", "svd"}) or any(
        map(factorises, subjaxprs(jaxpr))
    )


def _follow(jaxpr: Any, inputs: Sequence[Uses]) -> list[Uses]:
    return _look_up(_propagate(jaxpr, inputs), jaxpr.outvars)


def _propagate(jaxpr: Any, inputs: Sequence[Uses]) -> dict[Any, Uses]:
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    for equation in jaxpr.eqns:
        if any(operands := _look_up(known, equation.invars)):
            known.update(zip(equation.outvars, _apply(equation, operands), strict=True))
    return known


def _look_up(known: dict[Any, Uses], variables: Any) -> list[Uses]:
    none: Uses = frozenset()
    return [none if isinstance(value, Literal) else known.get(value, none) for value in variables]


def _apply(equation: Any, operands: list[Uses]) -> list[Uses]:
    name = equation.primitive.name
    if name in _CALLS:
        return _follow(inner_jaxprs(equation)[0], operands)
    if name == "scan":
        return _follow_scan(equation, operands)
    if name == "cond":
        branches = [_follow(branch, operands[1:]) for branch in inner_jaxprs(equation)]
        return [operands[0].union(*outputs) for outputs in zip(*branches, strict=True)]
    uses = (_through(equation, operands, use) for operand in operands for use in operand)
    return [frozenset().union(*uses)] * len(equation.outvars)


def _through(equation: Any, operands: list[Uses], use: Use) -> set[Use]:
    # An index or a condition has passed through a comparison or a cast, so it is never smooth.
    name = equation.primitive.name
    widens = name == "convert_element_type" and equation.params["new_dtype"] == np.float64
    if name in _MOVES or widens or use.form not in SMOOTH:
        return {use}
    if name == "integer_pow" and abs(equation.params["y"]) > _HIGHEST_POWER:
        name = f"**{equation.params['y']}"
    scales = name in ("mul", "dot_general", "conv_general_dilated") and not all(operands)
    linear = name in _SUMS or scales or (name == "div" and not operands[1])
    if linear and use.form not in LOGS:
        return {use}
    earlier = {use} if use.form != AFFINE and name in SMOOTH else set()
    return earlier | {use._replace(form=name)}


def _follow_scan(equation: Any, operands: list[Uses]) -> list[Uses]:
    first, count = scan_operands(equation)
    while True:
        outputs = _follow(inner_jaxprs(equation)[0], operands)
        carried = operands[first : first + count]
        widened = [before | after for before, after in zip(carried, outputs, strict=False)]
        if widened == carried:
            return widened + outputs[count:]
        operands = operands[:first] + widened + operands[first + count :]
