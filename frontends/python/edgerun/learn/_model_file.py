"""Reads the tables of a model that is to be retrained."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers.number_types import Int8Flags, Int32Flags, Uint32Flags, Uint64Flags
from numpy.typing import NDArray

from ..interpreter import Interpreter
from . import _schema as schema


class Table:
    """A table of the old file."""

    def __init__(self, file: bytes, position: int) -> None:
        self.position = position
        self._table = flatbuffers.Table(file, position)

    def _field(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def number(self, field: int, flags: type) -> int:
        return int(self._table.GetSlot(4 + 2 * field, 0, flags))

    def table(self, field: int) -> Table | None:
        offset = self._field(field)
        return Table(self._table.Bytes, self._table.Indirect(self.position + offset)) if offset else None

    def array(self, field: int, dtype: str) -> NDArray[Any]:
        offset = self._field(field)
        if not offset:
            return np.zeros(0, dtype)
        return np.frombuffer(self._table.Bytes, dtype, self._table.VectorLen(offset), self._table.Vector(offset))

    def tables(self, field: int) -> list[Table]:
        starts = [self._table.Vector(self._field(field)) + 4 * at for at in range(len(self.array(field, "<u4")))]
        return [Table(self._table.Bytes, self._table.Indirect(start)) for start in starts]


class ModelFile:
    """The main graph of a model."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.file = Path(path).read_bytes()
        # That refuses a damaged file, which the `flatbuffers` package does not check for.
        Interpreter(model_content=self.file, device="cpu")
        root = Table(self.file, int.from_bytes(self.file[:4], "little"))
        self.description = root.array(schema.MODEL_DESCRIPTION, "u1").tobytes().decode(errors="replace")
        self.codes = root.tables(schema.MODEL_CODES)
        self.buffers = root.tables(schema.MODEL_BUFFERS)
        graph, *self.other_graphs = root.tables(schema.MODEL_SUBGRAPHS)
        self.tensors = graph.tables(schema.GRAPH_TENSORS)
        self.operators = graph.tables(schema.GRAPH_OPERATORS)
        self.inputs = graph.array(schema.GRAPH_INPUTS, "<i4")
        self.outputs = graph.array(schema.GRAPH_OUTPUTS, "<i4")
        if any(buffer.number(schema.BUFFER_OFFSET, Uint64Flags) > 1 for buffer in self.buffers):
            raise ValueError(f"{path} keeps its weights outside its flatbuffer, so it cannot be retrained")

    def builtin(self, operator: Table) -> int:
        code = self.codes[operator.number(schema.OPERATOR_CODE, Uint32Flags)]
        return max(code.number(schema.CODE_OLD_BUILTIN, Int8Flags), code.number(schema.CODE_BUILTIN, Int32Flags))

    def size(self, tensor: int) -> int:
        return int(self.tensors[tensor].array(schema.TENSOR_SHAPE, "<i4").prod())

    def constant(self, index: int) -> NDArray[np.float32]:
        """The real values of a tensor, in a row. There are none if it is computed."""
        tensor = self.tensors[index]
        dtype = {schema.FLOAT32: "<f4", schema.UINT8: "u1", schema.INT8: "i1"}.get(
            tensor.number(schema.TENSOR_TYPE, Int8Flags), "<i4"
        )
        data = self.buffers[tensor.number(schema.TENSOR_BUFFER, Uint32Flags)].array(schema.BUFFER_DATA, "u1")
        values = data.view(dtype).astype(np.float32)
        quantization = tensor.table(schema.TENSOR_QUANTIZATION)
        if dtype == "<f4" or quantization is None or not values.size:
            return values
        scales = quantization.array(schema.QUANTIZATION_SCALE, "<f4")[:, None]
        zero_points = quantization.array(schema.QUANTIZATION_ZERO_POINT, "<i8")[:, None]
        return np.asarray((values.reshape(len(scales), -1) - zero_points) * scales, np.float32).ravel()
