"""The operators of TensorFlow's own that Keras models keep. LiteRT lacks them, so their answers are worked out here."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..build import answered, link, result
from ..draw import Draw
from ..graph import Graph, Operator, Precision, Role, Tensor, constant, options
from .control import alike, subgraph
from .recipe import Recipe, each


def running_sum(is_state: bool, d: Draw, dtype: str) -> Graph:
    """A loop from one list to another, which is longer, so that its last items are never set.

    Unless an item `is_state` of the loop too, only inference tells its shape, since it is declared as a scalar.
    """
    steps, spare = d.size(9, 3), d.between(0, 2)
    x = d.input(dtype, [steps, d.size(3, 2), d.size(20, 3)], 100)
    item_shape = constant([-1, x.shape[2]])
    carried = [
        constant(0),
        link("FlexTensorListReserve", [item_shape, constant(steps + spare)], "variant"),
        constant(np.zeros(x.shape[1:]), dtype),
        link("FlexTensorListFromTensor", [x, item_shape], "variant"),
    ]
    tested = [alike(tensor, Role.INPUT) for tensor in carried]
    condition = subgraph(tested, [link("LESS", [tested[0], constant(steps)], "bool")])

    counter, sums, total, items = own = [alike(tensor, Role.INPUT) for tensor in carried]
    item = link("FlexTensorListGetItem", [items, counter, constant([-1, -1])], dtype)
    total = link("ADD", [total, item], dtype, options("Add"))
    sums = link(
        "FlexTensorListSetItem", [sums, counter, total if is_state else link("FlexIdentity", [total], dtype)], "variant"
    )
    body = subgraph(own, [link("ADD", [counter, constant(1)], "int32", options("Add")), sums, total, items])

    results = [result(tensor.dtype) for tensor in carried]
    Operator("WHILE", carried, results, options("While", condSubgraphIndex=condition, bodySubgraphIndex=body))
    stacked = link("FlexIdentity", [link("FlexTensorListStack", [results[1], item_shape], dtype)], dtype)
    answers = [np.pad(values.cumsum(0), [(0, spare), (0, 0), (0, 0)]) for values in x.values]
    return answered([stacked], [answers], Precision.EXACT)


def erf(d: Draw) -> Graph:
    x: Tensor = d.input("float32", d.shape(1), 3)
    return answered([link("FlexErf", [x], "float32")], [[np.vectorize(math.erf)(x.values[0])]], Precision.ROUNDED)


def recipes() -> Iterator[Recipe]:
    yield from each("flex_list", ["float32", "int64"], partial(running_sum, True), weight=2, steps=2)
    yield from each("session_flex_list", ["float32"], partial(running_sum, False), steps=2)
    yield Recipe("flex_erf_f32", erf)
