"""Writes a graph as a .tflite file."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from .graph import Graph, Operator, Role, Tensor

SCHEMA_VERSION = 3
BUFFER_ALIGNMENT = 16
# LiteRT registers no version 1 of these.
OPERATOR_VERSIONS = {"BROADCAST_TO": 2}


def serialize(graph: Graph) -> bytes:
    writer = _Writer()
    writer.subgraph(graph)
    builder = flatbuffers.Builder(1024)
    builder.Finish(writer.model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _table(name: str, **fields: object) -> Any:
    return getattr(schema, f"{name}T")(**fields)


def _contents(tensor: Tensor) -> bytes:
    values = tensor.values[0].ravel()
    if tensor.dtype != "int4":
        return values.tobytes()
    nibbles = np.pad(values.view(np.uint8) & 15, (0, values.size % 2))
    return bytes((nibbles[::2] | nibbles[1::2] << 4).tobytes())


class _Buffer:
    """Stands in for the generated `BufferT`, which ignores the alignment that the schema asks for."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def Pack(self, builder: Any) -> Any:
        builder.Prep(BUFFER_ALIGNMENT, len(self.data))
        vector = builder.CreateByteVector(self.data)
        schema.BufferStart(builder)
        schema.BufferAddData(builder, vector)
        return schema.BufferEnd(builder)


class _Writer:
    def __init__(self) -> None:
        self.model = _table("Model", version=SCHEMA_VERSION, operatorCodes=[], subgraphs=[], buffers=[_table("Buffer")])
        self.codes: dict[str, int] = {}

    def subgraph(self, graph: Graph) -> int:
        index = len(self.model.subgraphs)
        table = _table("SubGraph")
        self.model.subgraphs.append(table)
        used = [t for op in graph.operators for t in (*op.inputs, *op.intermediates, *op.outputs) if t]
        numbers = {tensor: n for n, tensor in enumerate(dict.fromkeys(graph.inputs + used))}
        table.tensors = [self.tensor(tensor) for tensor in numbers]
        table.inputs = [numbers[tensor] for tensor in graph.inputs]
        table.outputs = [numbers[tensor] for tensor in graph.outputs]
        table.operators = [self.operator(operator, numbers) for operator in graph.operators]
        return index

    def tensor(self, tensor: Tensor) -> Any:
        kind = getattr(schema.TensorType, tensor.dtype.upper())
        table = _table("Tensor", shape=tensor.shape, type=kind, isVariable=tensor.role is Role.STATE)
        if tensor.role is Role.CONSTANT:
            table.buffer = len(self.model.buffers)
            self.model.buffers.append(_Buffer(_contents(tensor)))
        if quant := tensor.quant:
            table.quantization = _table(
                "QuantizationParameters",
                scale=np.array(quant.scales, np.float32),
                zeroPoint=np.full(len(quant.scales), quant.zero, np.int64),
                quantizedDimension=quant.axis,
            )
        return table

    def operator(self, operator: Operator, numbers: dict[Tensor, int]) -> Any:
        table = _table(
            "Operator",
            opcodeIndex=self.code(operator.name),
            inputs=[numbers[tensor] if tensor else -1 for tensor in operator.inputs],
            outputs=[numbers[tensor] for tensor in operator.outputs],
            intermediates=[numbers[tensor] for tensor in operator.intermediates] or None,
        )
        if operator.options:
            fields = {k: self.subgraph(v) if isinstance(v, Graph) else v for k, v in operator.options.fields.items()}
            if hasattr(schema.BuiltinOperator, operator.name):
                name = f"{operator.options.table}Options"
                table.builtinOptionsType = getattr(schema.BuiltinOptions, name)
                table.builtinOptions = _table(name, **fields)
            else:
                table.customOptions = np.frombuffer(flexbuffers.Dumps(fields), np.uint8)
        return table

    def code(self, name: str) -> int:
        if name not in self.codes:
            self.codes[name] = len(self.codes)
            builtins = schema.BuiltinOperator
            code = getattr(builtins, name, builtins.CUSTOM)
            table = _table(
                "OperatorCode",
                builtinCode=code,
                deprecatedBuiltinCode=min(code, builtins.PLACEHOLDER_FOR_GREATER_OP_CODES),
                customCode=name if code == builtins.CUSTOM else None,
                version=OPERATOR_VERSIONS.get(name, 1),
            )
            self.model.operatorCodes.append(table)
        return self.codes[name]
