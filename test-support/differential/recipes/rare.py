"""Built-in operators that few models use."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from ai_edge_litert.schema_py_generated import Padding, TensorType

from ..build import activation, apply, evaluate, keep, link, result
from ..draw import Draw, frozen, given
from ..graph import Graph, Operator, Precision, Tensor, constant, options, trace
from .recipe import EIGHT_BIT, FLOAT, WIDE, Recipe, each

NARROW = (*EIGHT_BIT, "int16", "uint16", "int32", "uint32")


def plain(d: Draw, dtype: str, shape: list[int], reach: float | None = None) -> Tensor:
    """An input whose integers stand for themselves."""
    values = d.integers(shape, 0, int(reach)) if reach and "int" in dtype else d.values(dtype, shape, reach)
    return given(values, dtype)


def atan2(d: Draw, dtype: str) -> Tensor:
    y = d.input(dtype, d.shape())
    return apply("ATAN2", [y, d.like(y)], result(dtype), precision=Precision.ROUNDED)


def bitwise(name: str, d: Draw, dtype: str) -> Tensor:
    left, right = d.shape_pair(4)
    operands = [plain(d, dtype, left), plain(d, dtype, right, 7 if name == "RIGHT_SHIFT" else None)]
    return keep(name, operands, options("Mul") if name == "MUL" else None)


def bitcast(d: Draw) -> Tensor:
    source, target = d.pick(("int32", "uint8"), ("int16", "int32"), ("float32", "int32"))
    return apply("BITCAST", [plain(d, source, [*d.shape(1, 3), 2])], result(target))


def bucketize(d: Draw, dtype: str) -> Tensor:
    boundaries = np.sort(np.rint(d.rng.normal(0, 8, d.size(9, 5)) * 2) / 2).tolist()
    x = d.input(dtype, d.shape(1), 20)
    return apply("BUCKETIZE", [x], result("int32"), options("Bucketize", boundaries=boundaries))


def complex_part(name: str, d: Draw) -> Tensor:
    shape = d.shape(1)
    return apply(name, [given(d.floats(shape, 2) + 1j * d.floats(shape, 2), "complex64")], result("float32"))


def fake_quant(d: Draw) -> Tensor:
    chosen = options(
        "FakeQuant", min=d.pick(0.0, -d.magnitude(0.1, 3)), max=d.magnitude(0.5, 3), numBits=d.between(3, 16)
    )
    return apply("FAKE_QUANT", [d.input("float32", d.shape(1), 3)], result("float32"), chosen, Precision.ROUNDED)


def local_response(d: Draw) -> Tensor:
    chosen = options(
        "LocalResponseNormalization",
        radius=d.between(0, 9),
        bias=d.magnitude(0.5, 2),
        alpha=d.magnitude(0.001, 1),
        beta=d.pick(0.5, 0.75),
    )
    return apply(
        "LOCAL_RESPONSE_NORMALIZATION",
        [d.input("float32", d.shape(4, 4))],
        result("float32"),
        chosen,
        Precision.ROUNDED,
    )


def conv_3d(transposed: bool, d: Draw) -> Tensor:
    fine = d.input("float32", [d.size(2, 1), *(d.size(6, 3) for _ in range(3)), d.size(9, 2)], 2)
    weights = frozen(d.input("float32", [*(d.size(3, 2) for _ in range(3)), fine.shape[4], d.size(9, 2)], 0.5))
    chosen = options("Conv3D", padding=d.pick(Padding.SAME, Padding.VALID), fusedActivationFunction=activation(d))
    chosen = chosen.but(**{f"stride{axis}": d.between(1, 2) for axis in "DHW"})
    chosen = chosen.but(**{f"dilation{axis}Factor": d.pick(1, 1, 2) for axis in "DHW"})
    bias = frozen(d.input("float32", [weights.shape[3 if transposed else 4]], 1)) if d.chance() else None
    y = apply("CONV_3D", [fine, weights, None if transposed else bias], result("float32"), chosen, Precision.ROUNDED)
    if not transposed:
        return y
    inputs = [constant(fine.shape), weights, d.like(y), *filter(None, [bias])]
    return apply("CONV_3D_TRANSPOSE", inputs, result("float32"), chosen, Precision.ROUNDED)


def matrix_diag(d: Draw, dtype: str) -> Tensor:
    return keep("MATRIX_DIAG", [plain(d, dtype, [*(d.size(3, 2) for _ in range(d.between(0, 2))), d.size(9, 4)])])


def matrix_set_diag(d: Draw, dtype: str) -> Tensor:
    shape = d.shape(2, 4)
    return keep("MATRIX_SET_DIAG", [plain(d, dtype, shape), plain(d, dtype, [*shape[:-2], min(shape[-2:])])])


def reverse_sequence(d: Draw, dtype: str) -> Tensor:
    x = plain(d, dtype, d.shape(2, 4))
    steps, batch = (int(axis) for axis in d.rng.permutation(x.rank)[:2])
    lengths = given(d.rng.integers(0, x.shape[steps], x.shape[batch], endpoint=True), d.index_type())
    return keep("REVERSE_SEQUENCE", [x, lengths], options("ReverseSequence", seqDim=steps, batchDim=batch))


def scatter_nd(d: Draw, dtype: str) -> Tensor:
    shape = d.shape(1, 4)
    rank, count = d.between(1, len(shape)), d.size(9, 4)
    indices = given(d.rng.integers(0, shape[:rank], (count, rank)), "int32")
    updates = plain(d, dtype, [count, *shape[rank:]], 9)
    return apply("SCATTER_ND", [indices, updates, constant(shape)], result(dtype))


def sparse_to_dense(d: Draw, dtype: str) -> Tensor:
    shape, count = d.shape(1, 4), d.size(9, 4)
    indices = given(d.rng.integers(0, shape, (count, len(shape))), d.index_type())
    values = plain(d, dtype, d.pick([], [count]))
    return apply("SPARSE_TO_DENSE", [indices, constant(shape), values, plain(d, dtype, [])], result(dtype))


def segment_sum(d: Draw, dtype: str) -> Tensor:
    data = plain(d, dtype, d.shape(1, 3), 100)
    return keep("SEGMENT_SUM", [data, constant(np.cumsum([0, *d.rng.integers(0, 2, data.shape[0] - 1)]))])


def unsorted_segments(name: str, d: Draw, dtype: str) -> Tensor:
    data, count = plain(d, dtype, [d.size(9, 5), d.channels()], 5), d.size(5, 3)
    return keep(name, [data, given(d.rng.integers(-1, count, data.shape[0]), "int32"), constant(count)])


def random(name: str, d: Draw) -> Tensor:
    seeds = options("Random", seed=d.between(1, 2**40), seed2=d.between(0, 2**40))
    if name == "MULTINOMIAL":
        logits = d.input("float32", [d.size(3, 2), d.channels()], 3)
        return apply(name, [logits, constant(d.size(9, 5))], result(d.index_type()), seeds)
    shape = d.shape(1, 3)
    y = link(
        "ADD",
        [link(name, [constant(shape)], "float32", seeds), d.input("float32", shape[-1:], 1)],
        "float32",
        options("Add"),
    )
    y.precision = Precision.ROUNDED
    return y


def hashtable_lookup(d: Draw, dtype: str) -> list[Tensor]:
    keys = np.sort(d.rng.choice(20, d.size(12, 5), replace=False))
    inputs = [
        given(d.rng.integers(0, 20, d.size(12, 6)), "int32"),
        constant(keys),
        frozen(plain(d, dtype, [keys.size, 3])),
    ]
    return evaluate(Operator("HASHTABLE_LOOKUP", inputs, [result(dtype), result("uint8")]))


def _table(number: int, key: str, value: str) -> Tensor:
    types = {name: getattr(TensorType, dtype.upper()) for name, dtype in (("keyDtype", key), ("valueDtype", value))}
    return link("HASHTABLE", [], "resource", options("Hashtable", tableId=number, **types))


def vocabulary(d: Draw) -> Graph:
    """From numbers to words, by a table and by a gather, and from the words to other numbers."""
    count = d.size(40, 6, low=2)
    words = [b"", *(b"w%d" % d.between(0, 2 * count) for _ in range(count - 1))]
    keys, values = (constant(d.rng.integers(-count, count, count), "int64") for _ in range(2))
    imports = [
        Operator("HASHTABLE_IMPORT", [_table(1, "int64", "string"), keys, constant(words, "string")], []),
        Operator(
            "HASHTABLE_IMPORT", [_table(2, "string", "int64"), constant(words[1:] + [b"x"], "string"), values], []
        ),
    ]
    call = Operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=trace([], imports)))
    wanted = given(d.rng.integers(0, count, d.size(30, 9)), "int64")
    found = link("HASHTABLE_FIND", [_table(1, "int64", "string"), wanted, constant([b"x"], "string")], "string")
    picked = link("GATHER", [constant(words, "string"), wanted], "string", options("Gather"))
    second = _table(2, "string", "int64")
    numbers = [link("HASHTABLE_FIND", [second, text, constant([-99], "int64")], "int64") for text in (picked, found)]
    return trace([*numbers, link("HASHTABLE_SIZE", [second], "int64")], [call])


def on_halves(d: Draw) -> Tensor:
    """Sums and products of float16 values are exact in float32, and so round just once."""
    shape = d.shape(1, 4)
    y, other = d.input("float16", shape, 3), d.input("float16", shape, 3)
    for name in d.rng.permutation(["ADD", "MUL", "MAXIMUM"]):
        y = keep(str(name), [y, other], options(name.title()) if name != "MAXIMUM" else None)
    return keep(d.pick("NEG", "FLOOR", "ROUND"), [y])


def recipes() -> Iterator[Recipe]:
    yield from each("ATAN2", FLOAT, atan2)
    for name in ("BITWISE_XOR", "RIGHT_SHIFT"):
        yield from each(name, NARROW, partial(bitwise, name))
    yield Recipe("bitcast", bitcast)
    yield from each("BUCKETIZE", [*FLOAT, *WIDE], bucketize)
    for name in ("REAL", "IMAG"):
        yield Recipe(f"{name.lower()}_complex64", partial(complex_part, name))
    yield Recipe("fake_quant_f32", fake_quant)
    yield Recipe("local_response_normalization_f32", local_response)
    yield Recipe("conv_3d_f32", partial(conv_3d, False), weight=2)
    yield Recipe("conv_3d_transpose_f32", partial(conv_3d, True), weight=2)
    yield from each("MATRIX_DIAG", [*FLOAT, "int8"], matrix_diag)
    yield from each("MATRIX_SET_DIAG", [*FLOAT, "int8"], matrix_set_diag)
    yield from each("REVERSE_SEQUENCE", [*FLOAT, "uint8"], reverse_sequence)
    yield from each("SCATTER_ND", [*FLOAT, *EIGHT_BIT, *WIDE, "bool"], scatter_nd)
    yield from each("SPARSE_TO_DENSE", [*FLOAT, "int8", "int64"], sparse_to_dense)
    yield from each("SEGMENT_SUM", [*FLOAT, "int32"], segment_sum)
    for name in (f"UNSORTED_SEGMENT_{kind}" for kind in ("SUM", "PROD", "MIN", "MAX")):
        yield from each(name, [*FLOAT, "int32"], partial(unsorted_segments, name))
    for name in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"):
        yield Recipe(f"{name.lower()}_f32", partial(random, name), steps=2)
    yield from each("HASHTABLE_LOOKUP", FLOAT, hashtable_lookup)
    yield Recipe("session_vocabulary", vocabulary, weight=2)
    yield Recipe("session_halves", on_halves, weight=2)
    yield from each("MUL", ["uint32"], partial(bitwise, "MUL"))
