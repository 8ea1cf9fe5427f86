"""The tensors of one subgraph as NumPy arrays. Their memory, and the life cycle, are the native graph's."""

from __future__ import annotations

import math
import warnings
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._tensors import Tensors


class FallbackWarning(RuntimeWarning):
    """A model has moved to another device than the one that was asked for, or back."""


def tell(notice: str | None) -> None:
    if notice is not None:
        warnings.warn(notice, FallbackWarning, stacklevel=4)


class Graph:
    def __init__(self, model: _native.Model, subgraph: int, settings: _native.Settings, keeps_all: bool) -> None:
        self.model = model
        self.subgraph = subgraph
        self.tensors = Tensors(model, subgraph)
        self.native = _native.Graph(model, settings)
        # The outputs, and after them the tensors from inside the graph that are kept too.
        self.results = list(self.tensors.outputs)
        self.changing_results: list[int] = []
        self.leases: dict[int, _native.Lease] = {}
        # One array over each lease, so that `set` and `get` need not make one.
        self.arrays: dict[int, NDArray[Any]] = {}
        self.strings: dict[int, list[bytes]] = {}
        # What the arrays from `view`, and all their slices, are based on.
        self.views: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()
        self.input_views: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()
        # Whether the inputs are still those of the last invocation.
        self.can_repeat = False
        if keeps_all:
            self.keep(self.inner_tensors)

    @cached_property
    def inner_tensors(self) -> list[int]:
        """Those that operators compute, that are no outputs, and that NumPy can show."""
        computed = [index for _, _, outputs in self.model.operators(self.subgraph) for index in outputs]
        inner = [index for index in dict.fromkeys(computed) if index not in self.tensors.outputs]
        return [index for index in inner if not self.tensors.dtype(index).hasobject]

    def keep(self, indices: list[int]) -> None:
        self.native.add_outputs(indices)
        self.results += indices

    def resize(self, index: int, shape: list[int], is_strict: bool = False) -> None:
        if index not in self.tensors.inputs:
            raise RuntimeError(f"tensor {index} cannot be resized: the inputs are {self.tensors.inputs}")
        if shape == self.tensors.shapes[index]:
            return
        self.require_no_views()
        if is_strict:
            self.tensors.check_free_axes(index, shape)
        self.native.resize(index, shape)
        self.can_repeat = False
        self.strings.pop(index, None)
        self.look_up(index)

    def allocate(self) -> None:
        if self.native.is_allocated():
            return
        self.require_no_views()
        self.leases.clear()
        self.arrays.clear()
        try:
            notice = self.native.allocate()
        finally:
            for index in self.tensors.inputs + self.results:
                self.look_up(index)
        self.changing_results = self.native.changing_outputs()
        for index in self.tensors.inputs + self.results:
            count = math.prod(self.tensors.shapes[index])
            if self.tensors.dtype(index).kind == "S" and (
                index not in self.strings or len(self.strings[index]) != count
            ):
                self.strings[index] = [b""] * count
        tell(notice)

    def look_up(self, index: int) -> None:
        """Takes the present shape and memory of an input or a result."""
        self.tensors.shapes[index], lease = self.native.tensor(index)
        self.arrays.pop(index, None)
        if lease is None:
            self.leases.pop(index, None)
        else:
            self.leases[index] = lease

    def invoke(self) -> None:
        """Views stay valid, though those of outputs that the data sizes keep their old shape."""
        if self.strings:
            for position, index in enumerate(self.tensors.inputs):
                if index in self.strings:
                    self.native.set_strings(position, self.strings[index])
        notice = self.native.invoke()
        # An input can still be written through a view that is held.
        self.can_repeat = not self.input_views
        for position in self.changing_results:
            index = self.results[position]
            self.look_up(index)
            if index in self.strings:
                self.strings[index] = self.native.output_strings(position)
        tell(notice)

    def array(self, index: int) -> NDArray[Any]:
        """The data of an input or a result, which can be written, or of a constant."""
        index = self.tensors.number(index)
        if index in self.arrays:
            return self.arrays[index]
        array = self.new_array(index)
        if index in self.leases:
            self.arrays[index] = array
        return array

    def new_array(self, index: int) -> NDArray[Any]:
        dtype = self.tensors.dtype(index)
        shape = self.tensors.shapes[index]
        if index in self.strings:
            return np.array(self.strings[index], object).reshape(shape)
        if index in self.leases:
            data = np.asarray(self.leases[index])
        else:
            data = np.frombuffer(self.constant(index), np.uint8)
        if dtype.hasobject or data.size != math.prod(shape) * dtype.itemsize:
            raise ValueError(f"tensor {index} is stored in a form that NumPy lacks")
        return data.view(dtype).reshape(shape)

    def constant(self, index: int) -> bytes:
        data = self.model.constant(self.subgraph, index)
        if data:
            return data
        if not self.native.is_allocated():
            raise ValueError(
                "Tensor data is null. Run allocate_tensors() first. "
                f"Tensor is unallocated: tensor {index} has no data: call allocate_tensors() first"
            )
        raise ValueError(
            f"Tensor data is null: tensor {index} has no data: experimental_preserve_all_tensors=True shows what "
            "operators compute, and nothing shows a model's state"
        )

    def get(self, index: int) -> NDArray[Any]:
        index = self.tensors.number(index)
        if index not in self.leases and self.can_compute_again(index):
            self.keep([index])
            self.allocate()
            self.invoke()
        return self.array(index).copy()

    def can_compute_again(self, index: int) -> bool:
        """Whether a tensor from inside the graph can be had by repeating the last invocation.

        Programs read embeddings so, since TensorFlow Lite often happens not to have overwritten them.
        """
        is_missing = index not in self.results and index in self.inner_tensors
        return is_missing and self.can_repeat and not self.views and not self.native.has_state()

    def view(self, index: int) -> NDArray[Any]:
        index = self.tensors.number(index)
        array = self.new_array(index)
        base = array.base if isinstance(array.base, np.ndarray) else array
        self.views[id(base)] = base
        if index in self.tensors.inputs:
            self.input_views[id(base)] = base
            self.can_repeat = False
        return array

    def require_no_views(self) -> None:
        if self.views:
            raise RuntimeError(_native.VIEW_IS_HELD)

    def set(self, index: int, value: ArrayLike) -> None:
        self.can_repeat = False
        if index in self.strings:
            self.strings[index] = self.tensors.encoded(index, value)
        else:
            array = self.tensors.checked(index, value)
            self.array(index)[...] = array
