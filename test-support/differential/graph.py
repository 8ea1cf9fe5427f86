"""A model in memory. Tensors carry their values, so that a recipe can fit each operator to what it is fed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = Sequence[int]


class Unsuitable(Exception):
    """The draw would make a poor test, and another takes its place."""


class Role(Enum):
    INPUT = auto()
    CONSTANT = auto()
    STATE = auto()
    RESULT = auto()


class Precision(IntEnum):
    """How closely a float result must match. The value multiplies the tolerance."""

    EXACT = 0
    ROUNDED = 1
    DYNAMIC_RANGE = 2


def storage(dtype: str) -> str:
    """The numpy type that holds a tensor's values."""
    return {"int4": "int8", "string": "object", "bfloat16": "uint16"}.get(dtype, dtype)


def limits(dtype: str) -> tuple[int, int]:
    if dtype == "int4":
        return -8, 7
    info = np.iinfo(np.dtype(dtype))
    return int(info.min), int(info.max)


@dataclass(frozen=True)
class Quant:
    """One scale, or one for each index along `axis`."""

    scales: tuple[float, ...]
    zero: int = 0
    axis: int = 0

    @property
    def scale(self) -> float:
        (scale,) = self.scales
        return scale

    def spread(self, rank: int) -> Array:
        """The scales, shaped to broadcast over a tensor."""
        return np.reshape(self.scales, [-1 if axis == self.axis else 1 for axis in range(rank)])

    def encode(self, real: Array, dtype: str) -> Array:
        steps = np.rint(real / self.spread(real.ndim)) + self.zero
        return np.asarray(np.clip(steps, *limits(dtype)), storage(dtype))

    def decode(self, raw: Array) -> Array:
        return np.asarray((raw.astype(np.float64) - self.zero) * self.spread(raw.ndim))


@dataclass(frozen=True)
class Sparsity:
    """How a constant is stored sparsely. The fields are the schema's."""

    traversal_order: Sequence[int]
    block_map: Sequence[int]
    block_sizes: Sequence[int]
    compressed: Sequence[bool]
    """For each level."""
    index_type: str = "int32"


@dataclass(frozen=True)
class Blocks:
    """Quantization with a scale for each `size` elements."""

    scales: Tensor
    size: int


@dataclass(eq=False)
class Tensor:
    dtype: str
    role: Role
    values: list[Array]
    """One array for each invocation, or one for all."""
    quant: Quant | None = None
    precision: Precision = Precision.EXACT
    producer: Operator | None = None
    sparsity: Sparsity | None = None
    blocks: Blocks | None = None

    @property
    def shape(self) -> list[int]:
        return list(self.values[0].shape)

    @property
    def rank(self) -> int:
        return self.values[0].ndim

    def at(self, step: int) -> Array:
        return self.values[step if len(self.values) > 1 else 0]

    def real(self) -> Array:
        """What the values stand for, with the invocation as the first axis."""
        return np.stack([self.quant.decode(v) if self.quant else v for v in self.values])


def constant(values: object, dtype: str = "int32", quant: Quant | None = None) -> Tensor:
    return Tensor(dtype, Role.CONSTANT, [np.asarray(values, storage(dtype))], quant)


def state(dtype: str, shape: Shape, quant: Quant | None = None) -> Tensor:
    return Tensor(dtype, Role.STATE, [np.zeros(shape, dtype)], quant)


@dataclass(frozen=True)
class Options:
    """The schema's table `<table>Options`. A `Graph` among the fields is written as its subgraph index."""

    table: str
    fields: Mapping[str, object]

    def but(self, **fields: object) -> Options:
        return Options(self.table, {**self.fields, **fields})


def options(table: str, /, **fields: object) -> Options:
    return Options(table, fields)


@dataclass(eq=False)
class Operator:
    name: str
    """A builtin's name in the schema, or else a custom operator's, whose options become a FlexBuffer.

    If their one field is `raw`, they are those bytes instead.
    """
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    options: Options | None = None
    intermediates: Sequence[Tensor] = ()

    def __post_init__(self) -> None:
        for output in self.outputs:
            output.producer = self


@dataclass(eq=False)
class Graph:
    inputs: list[Tensor] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    has_own_answers: bool = False
    """Whether the outputs' values are the right ones, as LiteRT cannot run the graph, or overflows on it."""


def trace(outputs: Sequence[Tensor], effects: Iterable[Operator] = ()) -> Graph:
    """The graph that runs `effects` in order and computes `outputs`."""
    graph = Graph(outputs=list(outputs))

    def schedule(operator: Operator) -> None:
        if operator not in graph.operators:
            for tensor in filter(None, operator.inputs):
                provide(tensor)
            graph.operators.append(operator)

    def provide(tensor: Tensor) -> None:
        if tensor.producer:
            schedule(tensor.producer)
        elif tensor.role is Role.INPUT and tensor not in graph.inputs:
            graph.inputs.append(tensor)

    for operator in effects:
        schedule(operator)
    for tensor in outputs:
        provide(tensor)
    return graph
