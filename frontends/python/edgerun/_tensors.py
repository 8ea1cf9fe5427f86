"""What a model's file says of the tensors of one subgraph, in the forms that LiteRT gives."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native

# Packed int4 weights are described as int8, and types that NumPy lacks as objects.
SPECIAL_TYPES = {
    "string": "S",
    "int4": "int8",
    "bool": "?",
    "resource": "O",
    "variant": "O",
    "bfloat16": "O",
    "unknown": "O",
}


def type_name(dtype: np.dtype[Any]) -> str:
    """As LiteRT's messages spell it."""
    return "STRING" if dtype.kind in "SUO" else dtype.name.upper()


class Tensors:
    def __init__(self, model: _native.Model, subgraph: int) -> None:
        self.declared = model.tensors(subgraph)
        self.inputs, self.outputs = model.inputs_and_outputs(subgraph)
        # Resizing and allocating change those of the inputs and outputs.
        self.shapes = [tensor.shape for tensor in self.declared]
        self.dtypes: dict[int, np.dtype[Any]] = {}

    def number(self, index: int) -> int:
        if not 0 <= operator.index(index) < len(self.declared):
            count = len(self.declared)
            raise ValueError(
                f"Invalid tensor index {index} exceeds max tensor index {count}: there is no tensor {index}"
            )
        return int(index)

    def dtype(self, index: int) -> np.dtype[Any]:
        if index not in self.dtypes:
            name = self.declared[index].dtype
            self.dtypes[index] = np.dtype(SPECIAL_TYPES.get(name, name))
        return self.dtypes[index]

    def details(self, index: int) -> dict[str, Any]:
        tensor = self.declared[self.number(index)]
        shape = self.shapes[index]
        scales = tensor.scales
        zero_points = tensor.zero_points if scales else []
        return {
            "name": tensor.name,
            "index": index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(tensor.shape_signature or shape, np.int32),
            "dtype": self.dtype(index).type,
            "quantization": (scales[0], zero_points[0] if zero_points else 0) if len(scales) == 1 else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(scales, np.float32),
                "zero_points": np.array(zero_points).astype(np.int32),
                "quantized_dimension": tensor.quantized_dimension if scales else 0,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }

    def check_free_axes(self, index: int, shape: list[int]) -> None:
        """Checks that `shape` differs from the model's only where that has -1."""
        allowed = self.declared[index].shape_signature or self.shapes[index]
        if len(shape) != len(allowed) or any(free not in (-1, size) for free, size in zip(allowed, shape)):
            raise RuntimeError(
                "ResizeInputTensorStrict only allows mutating unknown dimensions identified by -1: "
                f"tensor {index} has the shape {allowed}, and cannot be resized to {shape}"
            )

    def checked(self, index: int, value: ArrayLike) -> NDArray[Any]:
        """`value` as an array, if it has the type and the shape of the tensor."""
        array = np.asarray(value)
        dtype = self.dtype(self.number(index))
        if array.dtype.type is not dtype.type and array.dtype != dtype:
            raise ValueError(
                f"Cannot set tensor: Got value of type {type_name(array.dtype)} but expected type {type_name(dtype)} "
                f"for input {index}, name: {self.declared[index].name} ({self.mismatch(index, array)})"
            )
        self.check_shape(index, array)
        return array

    def encoded(self, index: int, value: ArrayLike) -> list[bytes]:
        """The elements for a string tensor. Text becomes UTF-8."""
        if isinstance(value, np.ndarray) and value.dtype.kind == "S" and value.ndim == 0:
            # NumPy would drop the NULs at the end of a lone string, which LiteRT keeps.
            value = value.tobytes()
        array = np.asarray(value, object)
        if not all(isinstance(item, (str, bytes)) for item in array.flat):
            raise ValueError(f"Cannot set tensor: expected type STRING for input {index}: it takes str or bytes")
        self.check_shape(index, array)
        return [item.encode() if isinstance(item, str) else bytes(item) for item in array.flat]

    def check_shape(self, index: int, array: NDArray[Any]) -> None:
        shape = self.shapes[index]
        if list(array.shape) == shape:
            return
        if array.ndim != len(shape):
            difference = f"Got {array.ndim} but expected {len(shape)} for input {index}"
        else:
            axis = next(axis for axis, size in enumerate(shape) if array.shape[axis] != size)
            difference = f"Got {array.shape[axis]} but expected {shape[axis]} for dimension {axis} of input {index}"
        raise ValueError(f"Cannot set tensor: Dimension mismatch. {difference}. ({self.mismatch(index, array)})")

    def mismatch(self, index: int, array: NDArray[Any]) -> str:
        return f"it is {self.dtype(index)}{self.shapes[index]}, and got {array.dtype}{list(array.shape)}"
