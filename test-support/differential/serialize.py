"""Writes a graph as a .tflite file."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from .graph import Array, Graph, Operator, Role, Sparsity, Tensor
from .sparse import compress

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


def _table(name: str, /, **fields: object) -> Any:
    return getattr(schema, f"{name}T")(**fields)


def _contents(dtype: str, values: Array) -> bytes:
    values = values.ravel()
    if dtype == "string":
        offsets = 4 * (values.size + 2) + np.cumsum([0, *map(len, values)])
        return np.array([values.size, *offsets], np.int32).tobytes() + b"".join(values)
    if dtype != "int4":
        return values.tobytes()
    nibbles = np.pad(values.view(np.uint8) & 15, (0, values.size % 2))
    return bytes((nibbles[::2] | nibbles[1::2] << 4).tobytes())


def _sparse(values: Array, sparsity: Sparsity) -> tuple[Array, Any]:
    """The values that are stored, and the table that says where they go."""
    stored, levels = compress(values, sparsity)
    vector = f"{sparsity.index_type.title()}Vector"
    kind = getattr(schema.SparseIndexVector, vector)
    tables = [
        _table("DimensionMetadata", denseSize=level)
        if isinstance(level, int)
        else _table(
            "DimensionMetadata",
            format=schema.DimensionType.SPARSE_CSR,
            arraySegmentsType=kind,
            arraySegments=_table(vector, values=level[0]),
            arrayIndicesType=kind,
            arrayIndices=_table(vector, values=level[1]),
        )
        for level in levels
    ]
    order, blocks = list(sparsity.traversal_order), list(sparsity.block_map)
    return stored, _table("SparsityParameters", traversalOrder=order, blockMap=blocks, dimMetadata=tables)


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
        self.graphs: dict[Graph, int] = {}

    def subgraph(self, graph: Graph) -> int:
        if graph in self.graphs:
            return self.graphs[graph]
        index = self.graphs[graph] = len(self.model.subgraphs)
        table = _table("SubGraph")
        self.model.subgraphs.append(table)
        used = [t for op in graph.operators for t in (*op.inputs, *op.intermediates, *op.outputs) if t]
        used += [tensor.blocks.scales for tensor in used if tensor.blocks]
        numbers = {tensor: n for n, tensor in enumerate(dict.fromkeys(graph.inputs + used))}
        table.tensors = [self.tensor(tensor, numbers) for tensor in numbers]
        table.inputs = [numbers[tensor] for tensor in graph.inputs]
        table.outputs = [numbers[tensor] for tensor in graph.outputs]
        table.operators = [self.operator(operator, numbers) for operator in graph.operators]
        return index

    def tensor(self, tensor: Tensor, numbers: dict[Tensor, int]) -> Any:
        kind = getattr(schema.TensorType, tensor.dtype.upper())
        table = _table("Tensor", shape=tensor.shape, type=kind, isVariable=tensor.role is Role.STATE)
        if tensor.role is Role.CONSTANT:
            table.buffer = len(self.model.buffers)
            values = tensor.values[0]
            if tensor.sparsity:
                values, table.sparsity = _sparse(values, tensor.sparsity)
            self.model.buffers.append(_Buffer(_contents(tensor.dtype, values)))
        if blocks := tensor.blocks:
            table.quantization = _table(
                "QuantizationParameters",
                detailsType=schema.QuantizationDetails.BlockwiseQuantization,
                details=_table(
                    "BlockwiseQuantization", scales=numbers[blocks.scales], zeroPoints=-1, blockSize=blocks.size
                ),
            )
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
            fields = {key: self.field(value) for key, value in operator.options.fields.items()}
            name = f"{operator.options.table}Options"
            if hasattr(schema.BuiltinOptions, name):
                table.builtinOptionsType = getattr(schema.BuiltinOptions, name)
                table.builtinOptions = _table(name, **fields)
            elif hasattr(schema.BuiltinOptions2, name):
                table.builtinOptions2Type = getattr(schema.BuiltinOptions2, name)
                table.builtinOptions2 = _table(name, **fields)
            else:
                table.customOptions = np.frombuffer(fields.get("raw") or flexbuffers.Dumps(fields), np.uint8)
        return table

    def field(self, value: object) -> Any:
        if isinstance(value, list):
            return [self.field(item) for item in value]
        return self.subgraph(value) if isinstance(value, Graph) else value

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
