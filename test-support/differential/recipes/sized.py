"""Suppression of boxes, and graphs whose sizes depend on the data.

Each such graph picks some rows `[n, 4]` of an input, and sends them through a few of the things that detectors do.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from ai_edge_litert.schema_py_generated import TensorType

from ..build import link, result
from ..draw import Draw
from ..graph import Operator, Precision, Role, Tensor, constant, options
from .recipe import Recipe

STEPS = 3
Step = Callable[[Draw, Tensor], Tensor]


def _same(name: str, *inputs: Tensor, table: str = "", **fields: object) -> Tensor:
    """An operator whose result has the type of its first input."""
    return link(name, inputs, inputs[0].dtype, options(table, **fields) if table else None)


def _floats(values: object) -> Tensor:
    return constant(values, "float32")


def _index(x: Tensor, index: int, axis: int = 0) -> Tensor:
    """`x[index]`, or on axis 1, `x[:, index]`."""
    bounds = [constant([0] * axis + [end]) for end in (index, index + 1)]
    masks = {"shrinkAxisMask": 1 << axis, "beginMask": axis, "endMask": axis}
    return link("STRIDED_SLICE", [x, *bounds, constant([1] * (axis + 1))], x.dtype, options("StridedSlice", **masks))


def _count(x: Tensor) -> Tensor:
    return _index(link("SHAPE", [x], "int32", options("Shape", outType=TensorType.INT32)), 0)


def _pack(*parts: Tensor, axis: int = 0) -> Tensor:
    return _same("PACK", *parts, table="Pack", valuesCount=len(parts), axis=axis)


def _join(*parts: Tensor, axis: int = 0) -> Tensor:
    return _same("CONCATENATION", *parts, table="Concatenation", axis=axis)


def _gather(x: Tensor, indices: Tensor) -> Tensor:
    return _same("GATHER", x, indices, table="Gather")


def _boxes(d: Draw) -> Tensor:
    """Corners on a coarse grid, so that scores, which are taken from them, often tie."""
    shape = (d.size(40, 7, low=3), 4)
    return Tensor("float32", Role.INPUT, [d.rng.integers(0, 9, shape).astype(np.float32) for _ in range(d.steps)])


def _suppress(d: Draw, x: Tensor, most: Tensor, soft: bool = False) -> list[Tensor]:
    thresholds = [_floats(d.magnitude(0.1, 0.8)), _floats(d.between(0, 7))]
    inputs = [x, _index(x, d.between(0, 3), 1), most, *thresholds, *([_floats(d.pick(0, 0.5))] if soft else [])]
    outputs = [result("int32"), *([result("float32")] if soft else []), result("int32")]
    Operator(f"NON_MAX_SUPPRESSION_V{4 + soft}", inputs, outputs)
    return outputs


def suppression(soft: bool, d: Draw) -> list[Tensor]:
    outputs = _suppress(d, _boxes(d), constant(d.size(20, 6)), soft)
    outputs[1].precision = Precision.ROUNDED if soft else Precision.EXACT
    return outputs


def _kept_boxes(d: Draw, x: Tensor) -> Tensor:
    most = constant(d.size(12, 4))
    kept, count = _suppress(d, x, d.pick(most, _same("MINIMUM", most, _count(x))))
    return _gather(x, _same("SLICE", kept, constant([0]), _pack(count)))


def _masked(d: Draw, x: Tensor) -> Tensor:
    passes = link("GREATER", [_index(x, d.between(0, 3), 1), _floats(d.between(0, 8))], "bool")
    where = link("WHERE", [passes], "int64")
    if d.chance():
        return _same("GATHER_ND", x, where)
    return _gather(x, _same("SQUEEZE", where, table="Squeeze", squeezeDims=[1]))


def _best(d: Draw, x: Tensor) -> Tensor:
    outputs = [result("float32"), result("int32")]
    Operator("TOPK_V2", [_index(x, 2, 1), _same("MINIMUM", constant(d.between(1, 5)), _count(x))], outputs)
    return _gather(x, outputs[1])


def _sliced(d: Draw, x: Tensor) -> Tensor:
    bounds = [
        constant([d.between(-3, 3)]),
        d.pick(constant([d.between(-3, 6)]), _pack(_count(x))),
        constant([d.pick(1, 1, 2, -1)]),
    ]
    return _same("STRIDED_SLICE", x, *bounds, table="StridedSlice", beginMask=d.pick(0, 1), endMask=d.pick(0, 1))


def _padded(d: Draw, x: Tensor) -> Tensor:
    """To a fixed size, in either of the ways that exporters write."""
    rows = d.size(12, 4)
    x = _same("STRIDED_SLICE", x, constant([0]), constant([rows]), constant([1]), table="StridedSlice")
    missing = _same("SUB", constant(rows), _count(x), table="Sub")
    if d.chance():
        return _same("PAD", x, _pack(_pack(constant(0), missing), constant([0, 0])))
    return _join(x, link("FILL", [_pack(missing, constant(4)), _floats(-1)], "float32"))


def _numbered(d: Draw, x: Tensor) -> Tensor:
    numbers = link("CAST", [_same("RANGE", constant(0), _count(x), constant(1))], "float32")
    return _same(d.pick("MAXIMUM", "MINIMUM"), x, _same("EXPAND_DIMS", numbers, constant(1)))


def _columns_swapped(d: Draw, x: Tensor) -> Tensor:
    if d.chance():
        columns = [result("float32") for _ in range(4)]
        Operator("UNPACK", [x], columns, options("Unpack", num=4, axis=1))
        return _pack(*columns[::-1], axis=1)
    halves = [result("float32") for _ in range(2)]
    Operator("SPLIT", [constant(1), x], halves, options("Split", numSplits=2))
    return _join(*halves[::-1], axis=1)


def _transposed(x: Tensor) -> Tensor:
    return _same("TRANSPOSE", x, constant([1, 0]))


def _reduced(d: Draw, x: Tensor) -> Tensor:
    name = d.pick("SUM", "REDUCE_MAX", "REDUCE_MIN")
    return _same(
        name, _join(x, _floats([[1, 2, 3, 4]])), constant([d.pick(0, 1)]), table="Reducer", keepDims=d.chance()
    )


def _unique(_: Draw, x: Tensor) -> Tensor:
    outputs = [result("float32"), result("int32")]
    Operator("UNIQUE", [_index(x, 0, 1)], outputs, options("Unique", idxOutType=TensorType.INT32))
    return _join(outputs[0], link("CAST", [outputs[1]], "float32"))


# From rows of four to rows of four.
_STEPS: list[Step] = [
    _masked,
    _kept_boxes,
    _best,
    _sliced,
    _padded,
    _numbered,
    _columns_swapped,
    lambda d, x: _same("SUB", _same("ABS", x), _floats(d.integers([4], 0, 3)), table="Sub"),
    lambda d, x: _same("FLOOR_DIV", x, _same("ADD", _same("ABS", x), _floats(1), table="Add")),
    lambda d, x: _join(x, d.pick(x, _masked(d, x), _floats([[1, 2, 3, 4]]))),
    lambda d, x: _same("TILE", x, constant([2, 1])),
    lambda d, x: link("SELECT_V2", [link("LESS", [x, _floats(4)], "bool"), x, _floats(0)], "float32"),
    lambda d, x: _same("RESHAPE", _transposed(x), d.pick(constant([-1, 4]), _pack(_count(x), constant(4)))),
]
_ENDS: list[Step] = [
    lambda d, x: x,
    lambda d, x: _transposed(x),
    lambda d, x: _same("RESHAPE", x, constant([1, -1, 2])),
    lambda d, x: link("ARG_MAX", [x, constant(1)], "int32", options("ArgMax", outputType=TensorType.INT32)),
    _reduced,
]


def chain(first: Step, last: Step | None, d: Draw) -> Tensor:
    x = first(d, _boxes(d))
    for _ in range(d.size(4, 2, low=0)):
        x = d.pick(*_STEPS)(d, x)
    return (last or d.pick(*_ENDS))(d, x)


def recipes() -> Iterator[Recipe]:
    yield Recipe("non_max_suppression_v4_f32", partial(suppression, False), weight=3, steps=STEPS)
    yield Recipe("non_max_suppression_v5_f32", partial(suppression, True), weight=3, steps=STEPS)
    for name, first, last in [
        ("where", _masked, None),
        ("suppression", _kept_boxes, None),
        ("unique", _masked, _unique),
    ]:
        yield Recipe(
            f"session_{name}", partial(chain, first, last), weight=10, steps=STEPS, deep=True, sized_by_data=True
        )
