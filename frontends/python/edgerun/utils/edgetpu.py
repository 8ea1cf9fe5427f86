"""Finding Coral sticks, and running models on them."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _native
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


def run_inference(interpreter: Interpreter, input_data: Any) -> None:
    """Fills the first input with the start of `input_data`, and invokes the model.

    It takes bytes, an array as its raw bytes, a Gst.Buffer, or a ctypes.c_void_p with a length.
    """
    if isinstance(input_data, tuple):
        raw = ctypes.string_at(*input_data)
    elif hasattr(input_data, "extract_dup"):
        raw = input_data.extract_dup(0, input_data.get_size())
    else:
        raw = input_data.tobytes() if isinstance(input_data, np.ndarray) else input_data
    details = interpreter.get_input_details()[0]
    values = np.frombuffer(raw, details["dtype"], int(details["shape"].prod()))
    interpreter.set_tensor(details["index"], values.reshape(details["shape"]))
    interpreter.invoke()
