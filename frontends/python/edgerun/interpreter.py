"""The interface of tflite_runtime.interpreter."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._graph import Graph

__all__ = ["Delegate", "Interpreter", "InterpreterWithCustomOps", "OpResolverType", "SignatureRunner", "load_delegate"]


class OpResolverType(enum.Enum):
    """BUILTIN_REF chooses the reference kernels. All give the same integers."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Delegate:
    """A Coral stick, on edgerun's own USB driver. No library is opened."""

    def __init__(self, library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> None:
        if not _native.is_libedgetpu(library):
            raise OSError(f"{library}: edgerun loads no delegates, and stands in only for libedgetpu.so.1")
        self._stick = _native.Stick([(str(name), str(value)) for name, value in (options or {}).items()])


def load_delegate(library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> Delegate:
    """Chooses a Coral stick, by the options `device` and `Performance`. It raises ValueError if that is absent."""
    try:
        return Delegate(library, options)
    except ValueError as error:
        raise ValueError(f"Failed to load delegate from {library}\n{error}") from None


class _NoSuchNode(ValueError, IndexError):
    """LiteRT raises the first, and edgerun's first release raised the second."""


class Interpreter:
    """Runs a model.

    `device` is edgerun's own: a name as `devices()` lists them, or several with commas in order of preference. Without
    it, EDGERUN_DEVICE decides. `cpu_model` names the twin of a compiled model.
    The last five `experimental_` arguments are accepted, and have no effect.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        device: str | None = None,
        cpu_model: str | os.PathLike[str] | None = None,
    ) -> None:
        delegates = list(experimental_delegates or [])
        if not isinstance(experimental_op_resolver_type, OpResolverType):
            raise ValueError(f"Unrecognized passed in op resolver type: {experimental_op_resolver_type}")
        if num_threads is not None and not isinstance(num_threads, int):
            raise ValueError(f"type of num_threads should be int, not {num_threads!r}")
        if num_threads is not None and num_threads < 1:
            raise ValueError(f"num_threads should >= 1, and is {num_threads}")
        if len(delegates) + (device is not None) > 1 or not all(isinstance(given, Delegate) for given in delegates):
            raise ValueError("give either a device, or one delegate from edgerun's load_delegate")
        if model_path and not model_content:
            self._model = _native.Model.open(model_path)
        elif model_content and not model_path:
            self._model = _native.Model.from_bytes(bytes(model_content))
        elif model_path:
            raise ValueError("Can't both provide `model_path` and `model_content`")
        else:
            raise ValueError("`model_path` or `model_content` must be specified.")
        if device is None and experimental_op_resolver_type is OpResolverType.BUILTIN_REF:
            device = "cpu:reference"
        self._signatures = {
            key: (graph, dict(sorted(inputs)), dict(sorted(outputs)))
            for key, graph, inputs, outputs in self._model.signatures()
        }
        self._settings = _native.Settings(
            self._model,
            devices=device.split(",") if device else [],
            stick=delegates[0]._stick if delegates else None,
            twin=_native.Model.open(cpu_model) if cpu_model else None,
            threads=num_threads or 1,
        )
        self._keeps_all_tensors = experimental_preserve_all_tensors
        self._main = Graph(self._model, 0, self._settings, self._keeps_all_tensors)
        self._graphs = {0: self._main}

    @property
    def device(self) -> str | None:
        """The device that gave the last answer or will give the first, once the tensors are allocated."""
        return self._main.native.device()

    @property
    def remote_device(self) -> str | None:
        """If that is a server, its own device that gave the last answer."""
        return self._main.native.remote_device()

    def allocate_tensors(self) -> None:
        """Checks and prepares the model, and opens its device."""
        self._main.require_no_views()
        self._main.allocate()

    def invoke(self) -> None:
        """Runs the model once, with the GIL released."""
        self._main.require_no_views()
        self._main.invoke()

    def reset_all_variables(self) -> None:
        """Puts the first graph's state, and the resource variables of all signatures, back to how they were loaded."""
        self._main.native.reset()

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """Gives an input another shape, to be allocated anew. If `strict`, only sizes of -1 can change."""
        sizes = np.array(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise ValueError(
                f"Shape should be 1D instead of {sizes.ndim}: a shape is a list of sizes, not {tensor_size!r}"
            )
        self._main.require_no_views()
        self._main.resize(input_index, sizes.tolist(), strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies `value`, which must have the tensor's type and shape."""
        self._main.set(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        """A copy of a tensor.

        The first request for one from inside the graph repeats the last invocation, and the tensor is kept from
        then on. A model with state needs experimental_preserve_all_tensors instead.
        """
        return self._graph(subgraph_index).get(tensor_index)

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that returns a view of the tensor. No view may be kept across an invocation."""
        return lambda: self._main.view(tensor_index)

    def get_input_details(self) -> list[dict[str, Any]]:
        """The name, index, shape, type and quantization of each input."""
        return [self._main.tensors.details(index) for index in self._main.tensors.inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        """The name, index, shape, type and quantization of each output."""
        return [self._main.tensors.details(index) for index in self._main.tensors.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[dict[str, Any]]:
        """The details of each tensor. Those that hold no data have the shape that the file declares."""
        tensors = self._graph(subgraph_index).tensors
        return [tensors.details(index) for index in range(len(tensors.declared))]

    def num_subgraphs(self) -> int:
        """How many graphs the model has."""
        return self._model.subgraph_count()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of each signature's inputs and outputs."""
        return {
            key: {"inputs": list(inputs), "outputs": list(outputs)}
            for key, (_, inputs, outputs) in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """A callable for one signature, which need not be named if it is the only one."""
        if signature_key is None:
            if len(self._signatures) != 1:
                raise ValueError(
                    f"SignatureDef signature_key is None and model has {len(self._signatures)} Signatures: "
                    f"name one of {list(self._signatures)}"
                )
            (signature_key,) = self._signatures
        return SignatureRunner(self, signature_key)

    # These are private in tflite_runtime too, and pycoral and many scripts call them.

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            key: {"inputs": dict(inputs), "outputs": dict(outputs)}
            for key, (_, inputs, outputs) in self._signatures.items()
        }

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> dict[str, Any]:
        tensors = self._graph(subgraph_index).tensors
        try:
            return tensors.details(tensor_index)
        except ValueError as error:
            raise ValueError(f"Tensor with no shape found. {error}") from None

    def _safe_to_run(self) -> bool:
        return not self._main.views

    def _get_op_details(self, op_index: int) -> dict[str, Any]:
        operators = self._get_ops_details()
        if not -len(operators) <= op_index < len(operators):
            raise _NoSuchNode(f"Invalid node index {op_index}: the graph has {len(operators)}")
        return operators[op_index]

    def _get_ops_details(self) -> list[dict[str, Any]]:
        return [
            {
                "index": index,
                "op_name": name,
                "inputs": np.array(inputs, np.int32),
                "outputs": np.array(outputs, np.int32),
                "operand_types": [self._main.tensors.dtype(tensor).type for tensor in inputs if tensor >= 0],
                "result_types": [self._main.tensors.dtype(tensor).type for tensor in outputs],
            }
            for index, (name, inputs, outputs) in enumerate(self._model.operators(0))
        ]

    def _graph(self, subgraph: int) -> Graph:
        if subgraph not in self._graphs:
            if not 0 <= subgraph < self.num_subgraphs():
                raise ValueError(
                    f"subgraph_index is out of range: {subgraph}, and the model has {self.num_subgraphs()}"
                )
            keys = [key for key, (own, _, _) in self._signatures.items() if own == subgraph]
            model = self._model.with_signature(keys[0]) if keys else self._model
            self._graphs[subgraph] = Graph(model, subgraph, self._settings, self._keeps_all_tensors)
        return self._graphs[subgraph]


class InterpreterWithCustomOps(Interpreter):
    """Runs a model whose custom operators edgerun has itself. It cannot register others."""

    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **kwargs: Any) -> None:
        if custom_op_registerers:
            name = getattr(custom_op_registerers[0], "__name__", custom_op_registerers[0])
            raise ValueError(f"Looking up symbol '{name}' failed: edgerun cannot call TensorFlow Lite's kernels")
        super().__init__(**kwargs)


class SignatureRunner:
    """Runs one signature, on arrays by name. The signatures of an interpreter share its resource variables."""

    def __init__(self, interpreter: Interpreter | None = None, signature_key: str | None = None) -> None:
        if interpreter is None or signature_key is None or signature_key not in interpreter._signatures:
            known = list(interpreter._signatures) if interpreter else []
            raise ValueError(f'Invalid signature_key provided: "{signature_key}". The model has {known}')
        subgraph, self._inputs, self._outputs = interpreter._signatures[signature_key]
        self._graph = interpreter._graph(subgraph)

    def __call__(self, /, **kwargs: ArrayLike) -> dict[str, NDArray[Any]]:
        """Resizes the inputs to the arrays, runs, and returns copies of the outputs."""
        if kwargs.keys() != self._inputs.keys():
            if len(kwargs) != len(self._inputs):
                fault = "Invalid number of inputs provided for running a SignatureDef"
            else:
                fault = f"Invalid Input name ({min(kwargs.keys() - self._inputs.keys())}) for SignatureDef"
            raise ValueError(f"{fault}: the signature takes {list(self._inputs)}, and got {list(kwargs)}")
        for name, value in kwargs.items():
            self._graph.resize(self._inputs[name], list(np.shape(value)))
        self._graph.allocate()
        for name, value in kwargs.items():
            self._graph.set(self._inputs[name], value)
        self._graph.invoke()
        return {name: self._graph.array(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        """The details of each input, by its name in the signature."""
        return {name: self._graph.tensors.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        """The details of each output, by its name in the signature."""
        return {name: self._graph.tensors.details(index) for name, index in self._outputs.items()}
