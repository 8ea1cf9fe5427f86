"""One subgraph of a model, through TensorFlow Lite's life cycle: resize, allocate, invoke."""

from __future__ import annotations

import math
import operator
import warnings
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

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


class FallbackWarning(RuntimeWarning):
    """A model has moved to another device than the one that was asked for, or back."""


@dataclass(frozen=True)
class Settings:
    devices: tuple[str, ...] = ()
    stick: _native.Stick | None = None
    twin: _native.Model | None = None
    threads: int = 1
    keeps_all_tensors: bool = False
    variables: _native.Variables | None = None


def fits(shape: list[int], signature: list[int]) -> bool:
    """Whether `shape` differs from `signature` only where that has -1."""
    return len(shape) == len(signature) and all(free in (-1, size) for free, size in zip(signature, shape))


class Graph:
    def __init__(self, model: _native.Model, subgraph: int, settings: Settings) -> None:
        self.model = model
        self.subgraph = subgraph
        self.settings = settings
        self.tensors = model.tensors(subgraph)
        self.inputs, self.outputs = model.inputs_and_outputs(subgraph)
        self.shapes = [tensor.shape for tensor in self.tensors]
        self.dtypes: dict[int, np.dtype[Any]] = {}
        self.session: _native.Session | None = None
        # Whether the session and the tensors have the same shapes. Resizing an input ends that.
        self.is_allocated = False
        self.buffers: dict[int, bytearray] = {}
        self.strings: dict[int, list[bytes]] = {}
        self.results = self.outputs
        self.views: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()
        self.fallback: str | None = None

    def number(self, index: int) -> int:
        if not 0 <= operator.index(index) < len(self.tensors):
            raise ValueError(f"there is no tensor {index}: the graph has {len(self.tensors)}")
        return int(index)

    def dtype(self, index: int) -> np.dtype[Any]:
        if index not in self.dtypes:
            name = self.tensors[index].dtype
            self.dtypes[index] = np.dtype(SPECIAL_TYPES.get(name, name))
        return self.dtypes[index]

    def details(self, index: int) -> dict[str, Any]:
        tensor, shape = self.tensors[self.number(index)], self.shapes[index]
        scales, zero_points = tensor.scales, tensor.zero_points if tensor.scales else []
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

    def resize(self, index: int, shape: list[int], is_strict: bool = False) -> None:
        self.require_no_views()
        if index not in self.inputs:
            raise RuntimeError(f"tensor {index} cannot be resized: the inputs are {self.inputs}")
        if shape == self.shapes[index]:
            return
        allowed = self.tensors[index].shape_signature or self.shapes[index]
        if min(shape, default=1) < 1 or (is_strict and not fits(shape, allowed)):
            raise RuntimeError(f"tensor {index} has the shape {allowed}, and cannot be resized to {shape}")
        self.shapes[index] = shape
        self.buffers.pop(index, None)
        self.strings.pop(index, None)
        self.is_allocated = False

    def allocate(self) -> None:
        self.require_no_views()
        if self.is_allocated:
            return
        if self.session is None or self.session.is_forked():
            self.session = self.open_session()
        else:
            self.session.resize([self.shapes[index] for index in self.inputs])
        for index, (shape, length) in zip(self.inputs + self.results, self.session.sizes()):
            self.shapes[index] = shape
            if self.dtype(index).kind == "S":
                if index not in self.strings or len(self.strings[index]) != math.prod(shape):
                    self.strings[index] = [b""] * math.prod(shape)
            elif index not in self.buffers or len(self.buffers[index]) != length:
                self.buffers[index] = bytearray(length)
        self.is_allocated = True
        self.tell_of_fallback(self.session)

    def open_session(self) -> _native.Session:
        model = self.model
        settings = self.settings
        if settings.keeps_all_tensors:
            computed = [index for _, _, outputs in model.operators(self.subgraph) for index in outputs]
            self.results = [index for index in dict.fromkeys(self.outputs + computed) if self.dtype(index).kind != "O"]
            model = model.with_outputs(self.results)
        shapes = [[max(size, 0) for size in self.shapes[index]] for index in self.inputs]
        session = _native.Session(
            model, shapes, list(settings.devices), settings.stick, settings.twin, settings.threads
        )
        if settings.variables is not None:
            session.share_variables(settings.variables)
        return session

    def reset(self) -> None:
        if self.session is not None:
            self.session.reset()
        elif self.settings.variables is not None:
            self.settings.variables.reset()

    def invoke(self) -> None:
        self.require_no_views()
        session = self.session
        if session is None or not self.is_allocated:
            raise RuntimeError("the model is not ready: call allocate_tensors() first")
        inputs = [self.strings[index] if index in self.strings else self.buffers[index] for index in self.inputs]
        for index, (content, shape) in zip(self.results, session.invoke(inputs)):
            if shape is not None:
                self.shapes[index] = shape
            if isinstance(content, list):
                self.strings[index] = content
            elif shape is None:
                self.buffers[index][:] = content
            else:
                self.buffers[index] = bytearray(content)
        self.tell_of_fallback(session)

    def tell_of_fallback(self, session: _native.Session) -> None:
        device, reason = session.whereabouts()
        if reason != self.fallback:
            self.fallback = reason
            message = f"running on {device}, because {reason}" if reason else f"back on {device}"
            warnings.warn(message, FallbackWarning, stacklevel=4)

    def array(self, index: int) -> NDArray[Any]:
        """The data of an input or an output, which can be written, or of a constant."""
        index = self.number(index)
        if index in self.strings:
            return np.array(self.strings[index], object).reshape(self.shapes[index])
        data = self.buffers[index] if index in self.buffers else self.model.constant(self.subgraph, index)
        if not data and index not in self.buffers:
            if not self.is_allocated:
                raise ValueError(f"tensor {index} has no data: call allocate_tensors() first")
            raise ValueError(
                f"tensor {index} has no data: experimental_preserve_all_tensors=True shows what operators compute, "
                "and nothing shows a model's state"
            )
        dtype, shape = self.dtype(index), self.shapes[index]
        if dtype.hasobject or len(data) != math.prod(shape) * dtype.itemsize:
            raise ValueError(f"tensor {index} is stored in a form that NumPy lacks")
        return np.ndarray(shape, dtype, data)

    def view(self, index: int) -> NDArray[Any]:
        array = self.array(index)
        self.views[id(array)] = array
        return array

    def require_no_views(self) -> None:
        if self.views:
            raise RuntimeError(
                "an array from tensor() is still referred to; keep the function, and not what it returns"
            )

    def checked(self, index: int, value: ArrayLike) -> NDArray[Any]:
        array, dtype, shape = np.asarray(value), self.dtype(self.number(index)), self.shapes[index]
        if array.dtype.type is not dtype.type and array.dtype != dtype or list(array.shape) != shape:
            name = self.tensors[index].name
            raise ValueError(
                f"cannot set tensor {index} ({name!r}): it is {dtype}{shape}, and got {array.dtype}{list(array.shape)}"
            )
        return array

    def set(self, index: int, value: ArrayLike) -> None:
        if index in self.strings:
            self.strings[index] = self.encoded(index, value)
        else:
            array = self.checked(index, value)
            self.array(index)[...] = array

    def encoded(self, index: int, value: ArrayLike) -> list[bytes]:
        """The elements for a string tensor. Text becomes UTF-8."""
        array = np.asarray(value, object)
        if list(array.shape) != self.shapes[index] or not all(isinstance(item, (str, bytes)) for item in array.flat):
            raise ValueError(f"cannot set tensor {index}: it takes str or bytes, in the shape {self.shapes[index]}")
        return [item.encode() if isinstance(item, str) else bytes(item) for item in array.flat]
