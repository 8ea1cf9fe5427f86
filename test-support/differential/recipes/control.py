"""IF, WHILE and resource variables."""

from collections.abc import Iterator

import numpy as np

from ..build import apply, compute, keep, result
from ..draw import Draw, frozen
from ..graph import Graph, Operator, Precision, Role, Tensor, constant, options, trace
from .recipe import FLOAT, REAL, Recipe, each

STEPS = 4


def alike(tensor: Tensor, role: Role) -> Tensor:
    """Another tensor of the same type, shape and parameters, for the far side of a subgraph's boundary."""
    return Tensor(tensor.dtype, role, tensor.values, tensor.quant, tensor.precision)


def subgraph(inputs: list[Tensor], outputs: list[Tensor]) -> Graph:
    return Graph(inputs, trace(outputs).operators, outputs)


def varying(d: Draw, dtype: str, shape: list[int], values: list[int]) -> Tensor:
    """An input that takes each of `values`, in some order."""
    return Tensor(dtype, Role.INPUT, [np.full(shape, value, dtype) for value in d.rng.permutation(values)])


def branch(d: Draw, dtype: str) -> Graph:
    operands = [d.input(dtype, shape, 2) for shape in d.shape_pair(4)]
    first, second = (str(name) for name in d.rng.permutation(["ADD", "SUB", "MUL"])[:2])
    then_inputs, else_inputs = ([alike(tensor, Role.INPUT) for tensor in operands] for _ in range(2))
    then = compute(d, first, then_inputs, dtype, options(first.title()))
    otherwise = apply(second, else_inputs, result(dtype, then.quant), options(second.title()))
    chosen = options(
        "If", thenSubgraphIndex=subgraph(then_inputs, [then]), elseSubgraphIndex=subgraph(else_inputs, [otherwise])
    )
    y = alike(then, Role.RESULT)
    Operator("IF", [varying(d, "bool", d.pick([], [1]), [0, 1, 0, 1]), *operands], [y], chosen)
    return trace([y])


def loop(d: Draw, dtype: str) -> Graph:
    x = d.input(dtype, d.shape(1, 4), 2)
    carried = [constant(0), varying(d, "int32", [], [0, 1, 2, d.between(3, 7)]), x]
    tested = [alike(tensor, Role.INPUT) for tensor in carried]
    condition = subgraph(tested, [apply("LESS", tested[:2], result("bool"))])

    counter, limit, value = (alike(tensor, Role.INPUT) for tensor in carried)
    scaled = keep("MUL", [value, frozen(d.input(dtype, d.narrowed(x.shape), 0.8))], options("Mul"))
    moved = keep("ADD", [scaled, frozen(d.input(dtype, d.narrowed(x.shape), 0.8))], options("Add"))
    body = subgraph([counter, limit, value], [keep("ADD", [counter, constant(1)], options("Add")), limit, moved])

    results = [alike(tensor, Role.RESULT) for tensor in carried]
    results[2].precision = Precision.EXACT if x.quant else Precision.ROUNDED
    Operator("WHILE", carried, results, options("While", condSubgraphIndex=condition, bodySubgraphIndex=body))
    return trace([results[2], results[0]])


def _handle(name: str) -> Tensor:
    handle = result("resource")
    Operator("VAR_HANDLE", [], [handle], options("VarHandle", container="", sharedName=name))
    return handle


def variables(d: Draw, dtype: str) -> Graph:
    """A chain of streaming buffers: each takes in the oldest rows of the one before."""
    rows, channels = d.size(3, 1), d.size(70, 3, low=2)
    fresh = d.input(dtype, [1, rows, channels])
    initializers, updates, outputs = [], [], []
    for n in range(d.between(1, 2)):
        name, length = f"v{n}", d.size(6, 2)
        initial = frozen(d.like(fresh, [1, length, channels]))
        initializers.append(Operator("ASSIGN_VARIABLE", [_handle(name), initial], []))

        handle, old = _handle(name), alike(initial, Role.RESULT)
        Operator("READ_VARIABLE", [handle], [old])
        joined = keep("CONCATENATION", [old, fresh], options("Concatenation", axis=1))
        newest = keep("SLICE", [joined, constant([0, rows, 0]), constant(old.shape)])
        updates.append(Operator("ASSIGN_VARIABLE", [handle, newest], []))
        fresh = keep("SLICE", [joined, constant([0, 0, 0]), constant(fresh.shape)])
        # What was read must survive the assignment that follows.
        outputs.append(old)
    # In reverse, so that only the names tie the two subgraphs' handles together.
    call = Operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=trace([], initializers[::-1])))
    return trace([*outputs, fresh], [call, *updates])


def recipes() -> Iterator[Recipe]:
    yield from each("IF", [*FLOAT, "int8"], branch, weight=2, steps=STEPS)
    yield from each("WHILE", [*FLOAT, "int8"], loop, weight=2, steps=STEPS)
    yield from each("variables", REAL, variables, weight=2, steps=STEPS)
