"""Cuts a model after an operator, and gives it a new last layer.

A flatbuffer's offsets only point forwards. So the new file ends with the whole old one, and its tables point into that.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers.number_types import Int8Flags
from numpy.typing import NDArray

from . import _schema as schema
from ._model_file import ModelFile, Table
from ._schema import Builtin

ALIGNMENT = 16
SCORE_SCALE = 1 / 256
# A field's number, the name of its type in `flatbuffers.Builder`, and its value.
Field = tuple[int, str, float]
OFFSET = "UOffsetTRelative"


class Rewriter:
    """A new file, which begins as the first `operator_count` operators of `model` and has the tensor `output`."""

    def __init__(self, model: ModelFile, operator_count: int, output: int) -> None:
        self._model = model
        self._builder = flatbuffers.Builder(len(model.file))
        old_file = self._data(model.file) - 4

        def kept(tables: Sequence[Table]) -> list[int]:
            return [old_file - table.position for table in tables]

        self._codes = kept(model.codes)
        self._buffers = kept(model.buffers)
        self._tensors = kept(model.tensors)
        self._operators = kept(model.operators[:operator_count])
        self._other_graphs = kept(model.other_graphs)
        self._output = output

    def add_classifier(self, weights: NDArray[np.float32], biases: NDArray[np.float32]) -> None:
        """Adds a dense layer with a row of `weights` for each class, and a softmax.

        They compute in floats. After a quantized model the scores are uint8, which pycoral's programs expect.
        """
        embedding = self._model.tensors[self._output]
        is_quantized = embedding.number(schema.TENSOR_TYPE, Int8Flags) != schema.FLOAT32
        if is_quantized:
            self._then(
                Builtin.DEQUANTIZE, self._tensor("embedding", embedding.array(schema.TENSOR_SHAPE, "<i4").tolist())
            )
        constants = [self._constant("weights", weights), self._constant("biases", biases)]
        shape = [1, len(weights)]
        dense_options = (schema.FULLY_CONNECTED_OPTIONS, self._table())
        self._then(Builtin.FULLY_CONNECTED, self._tensor("logits", shape), constants, dense_options)
        softmax_options = (schema.SOFTMAX_OPTIONS, self._table((0, "Float32", 1.0)))
        self._then(Builtin.SOFTMAX, self._tensor("probabilities", shape), options=softmax_options)
        if is_quantized:
            quantization = self._table(
                (schema.QUANTIZATION_SCALE, OFFSET, self._array([SCORE_SCALE], "<f4")),
                (schema.QUANTIZATION_ZERO_POINT, OFFSET, self._array([0], "<i8")),
            )
            fields = [(schema.TENSOR_TYPE, "Int8", schema.UINT8), (schema.TENSOR_QUANTIZATION, OFFSET, quantization)]
            self._then(Builtin.QUANTIZE, self._tensor("scores", shape, *fields))

    def finish(self, description: str) -> bytes:
        """The old signatures and metadata are left out, since they describe the old outputs."""
        graph = self._table(
            (schema.GRAPH_TENSORS, OFFSET, self._list(self._tensors)),
            (schema.GRAPH_INPUTS, OFFSET, self._array(self._model.inputs, "<i4")),
            (schema.GRAPH_OUTPUTS, OFFSET, self._array([self._output], "<i4")),
            (schema.GRAPH_OPERATORS, OFFSET, self._list(self._operators)),
        )
        root = self._table(
            (schema.MODEL_VERSION, "Uint32", schema.SCHEMA_VERSION),
            (schema.MODEL_CODES, OFFSET, self._list(self._codes)),
            (schema.MODEL_SUBGRAPHS, OFFSET, self._list([graph, *self._other_graphs])),
            (schema.MODEL_DESCRIPTION, OFFSET, self._builder.CreateString(description)),
            (schema.MODEL_BUFFERS, OFFSET, self._list(self._buffers)),
        )
        self._builder.Finish(root, b"TFL3")
        return bytes(self._builder.Output())

    def _then(
        self, builtin: Builtin, output: int, constants: Sequence[int] = (), options: tuple[int, int] | None = None
    ) -> None:
        self._codes.append(
            self._table((schema.CODE_OLD_BUILTIN, "Int8", builtin), (schema.CODE_BUILTIN, "Int32", builtin))
        )
        fields: list[Field] = [
            (schema.OPERATOR_CODE, "Uint32", len(self._codes) - 1),
            (schema.OPERATOR_INPUTS, OFFSET, self._array([self._output, *constants], "<i4")),
            (schema.OPERATOR_OUTPUTS, OFFSET, self._array([output], "<i4")),
        ]
        if options is not None:
            fields += [
                (schema.OPERATOR_OPTIONS_TYPE, "Uint8", options[0]),
                (schema.OPERATOR_OPTIONS, OFFSET, options[1]),
            ]
        self._operators.append(self._table(*fields))
        self._output = output

    def _tensor(self, name: str, shape: Sequence[int], *more: Field) -> int:
        """Of floats, unless `more` says otherwise."""
        name_field = (schema.TENSOR_NAME, OFFSET, self._builder.CreateString(f"retrained/{name}"))
        self._tensors.append(self._table((schema.TENSOR_SHAPE, OFFSET, self._array(shape, "<i4")), name_field, *more))
        return len(self._tensors) - 1

    def _constant(self, name: str, values: NDArray[np.float32]) -> int:
        self._buffers.append(self._table((schema.BUFFER_DATA, OFFSET, self._data(values.astype("<f4").tobytes()))))
        return self._tensor(name, values.shape, (schema.TENSOR_BUFFER, "Uint32", len(self._buffers) - 1))

    def _table(self, *fields: Field) -> int:
        self._builder.StartObject(1 + max((number for number, _, _ in fields), default=0))
        for number, kind, value in fields:
            getattr(self._builder, f"Prepend{kind}Slot")(number, value, 0)
        return int(self._builder.EndObject())

    def _data(self, data: bytes) -> int:
        self._builder.Prep(ALIGNMENT, len(data))
        return int(self._builder.CreateByteVector(data))

    def _array(self, values: Any, dtype: str) -> int:
        return int(self._builder.CreateNumpyVector(np.array(values, dtype)))

    def _list(self, tables: Sequence[int]) -> int:
        self._builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            self._builder.PrependUOffsetTRelative(table)
        return int(self._builder.EndVector())
