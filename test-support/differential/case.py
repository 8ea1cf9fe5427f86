"""Turns one draw of a recipe into a test case."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from . import litert
from .draw import Draw
from .graph import Array, Graph, Tensor, Unsuitable, limits, trace
from .recipes.recipe import Recipe
from .serialize import serialize
from .tolerance import tolerances

FORMAT_VERSION = 1
MIN_VARIED_VALUES = 6
MAX_SATURATED_SHARE = 0.85
MAX_TINY_VALUES = 200
MAX_TINY_MODEL_BYTES = 6000


@dataclass(frozen=True)
class Case:
    model: bytes
    inputs: list[list[Array]]
    """By invocation, then by tensor, as are `outputs`."""
    outputs: list[list[Array]]
    atols: list[float]

    def json(self) -> str:
        def hexadecimal(values: Array) -> str:
            return values.astype(values.dtype.newbyteorder("<")).tobytes().hex()

        steps = [
            {
                "inputs": [hexadecimal(values) for values in inputs],
                "outputs": [
                    {"shape": values.shape, "atol": atol, "data": hexadecimal(values)}
                    for values, atol in zip(outputs, self.atols, strict=True)
                ],
            }
            for inputs, outputs in zip(self.inputs, self.outputs, strict=True)
        ]
        return json.dumps({"version": FORMAT_VERSION, "steps": steps}, separators=(",", ":")) + "\n"


def _require_varied(tensor: Tensor, values: Array, tiny: bool) -> None:
    if values.size < MIN_VARIED_VALUES:
        # Scalars are worth drawing, but not as the only committed model of a recipe.
        if tiny:
            raise Unsuitable("too few outputs")
        return
    if np.unique(values).size < (4 if tiny and tensor.quant else 2):
        raise Unsuitable("flat output")
    if tensor.quant and np.isin(values, limits(tensor.dtype)).mean() > MAX_SATURATED_SHARE:
        raise Unsuitable("saturated output")


def make_case(recipe: Recipe, key: Sequence[int], tiny: bool) -> Case:
    built = recipe.build(Draw(key, recipe.steps, tiny))
    graph = built if isinstance(built, Graph) else trace([built] if isinstance(built, Tensor) else built)
    model = serialize(graph)
    inputs = [[tensor.at(step) for tensor in graph.inputs] for step in range(recipe.steps)]
    if graph.has_own_answers:
        outputs = [[tensor.at(step) for tensor in graph.outputs] for step in range(recipe.steps)]
    else:
        outputs = litert.run(model, inputs)
    if recipe.sized_by_data:
        if len({tuple(values.shape for values in step) for step in outputs}) < 2 and tiny and not recipe.flat:
            raise Unsuitable("the sizes never change")
    elif not all(values.size and np.isfinite(values).all() for step in outputs for values in step):
        raise Unsuitable("empty or infinite output")
    elif not recipe.flat:
        _require_varied(graph.outputs[0], np.stack([step[0] for step in outputs]), tiny)
        if tiny and outputs[0][0].dtype == inputs[0][0].dtype and np.array_equal(outputs[0][0], inputs[0][0]):
            raise Unsuitable("the output is the input")
    size = sum(values.size for step in inputs + outputs for values in step)
    if tiny and (size > MAX_TINY_VALUES * (2 if recipe.deep else 1) or len(model) > MAX_TINY_MODEL_BYTES):
        raise Unsuitable("too large")
    return Case(model, inputs, outputs, tolerances(graph, model, inputs, outputs, recipe.deep))
