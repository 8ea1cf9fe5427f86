"""Finding Coral sticks, and running models on them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from ..adapters.common import input_tensor
from ..interpreter import Delegate, Interpreter, load_delegate


def list_edge_tpus() -> list[dict[str, str]]:
    """The `type` and the `path` of each attached stick."""
    return [{"type": "usb", "path": path} for path in _native.stick_paths()]


def get_runtime_version() -> str:
    """The name and version of the driver."""
    return f"edgerun {_native.VERSION}"


def load_edgetpu_delegate(options: Mapping[str, object] | None = None) -> Delegate:
    """Chooses a stick; see `load_delegate`."""
    return load_delegate("libedgetpu.so.1", options)


def make_interpreter(
    model_path_or_content: str | os.PathLike[str] | bytes, device: str | None = None, delegate: Delegate | None = None
) -> Interpreter:
    """An interpreter on the stick `usb`, `usb:N` or `:N`, or on that of `delegate`. An absent one is a ValueError."""
    delegates = [delegate or load_edgetpu_delegate({"device": device} if device else None)]
    if isinstance(model_path_or_content, bytes):
        return Interpreter(model_content=model_path_or_content, experimental_delegates=delegates)
    return Interpreter(model_path_or_content, experimental_delegates=delegates)


def run_inference(interpreter: Interpreter, input_data: bytes | NDArray[Any]) -> None:
    """Fills the first input with the start of `input_data`, as raw bytes, and invokes the model."""
    raw = input_data.tobytes() if isinstance(input_data, np.ndarray) else input_data
    tensor = input_tensor(interpreter)
    tensor[...] = np.frombuffer(raw, tensor.dtype, tensor.size).reshape(tensor.shape)
    del tensor
    interpreter.invoke()
