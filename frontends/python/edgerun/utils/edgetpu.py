"""Finding Coral sticks, and running models on them."""

from __future__ import annotations

import ctypes
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _native
from ..interpreter import Delegate, Interpreter, load_delegate

# How the names in EDGERUN_DEVICE begin that may lead to a stick. A server takes a stick's place.
_STICK_PREFIXES = ("edgetpu", "auto", "http:", "unix:")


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
    """An interpreter on the stick `usb`, `usb:N` or `:N`, or on that of `delegate`.

    Without either, EDGERUN_DEVICE chooses the device if it is set. If the stick is absent, the CPU runs the twin that
    lies beside a compiled model, with a FallbackWarning. Where nothing can stand in, that is a ValueError.
    """
    model = model_path_or_content
    if delegate is not None:
        return _open(model, experimental_delegates=[delegate])
    chosen = [name for name in os.environ.get("EDGERUN_DEVICE", "").split(",") if name]
    if chosen and not any(name.startswith(_STICK_PREFIXES) for name in chosen):
        return _open(model)
    try:
        stick = load_edgetpu_delegate({"device": device} if device else None)
    except ValueError:
        stand_in = _open_without_stick(model, device, chosen)
        if stand_in is None:
            raise
        return stand_in
    if chosen and not device:
        return _open(model)
    return _open(model, experimental_delegates=[stick])


def _open(model: str | os.PathLike[str] | bytes, **options: Any) -> Interpreter:
    """Unless `options` name a device or a delegate, the interpreter follows EDGERUN_DEVICE."""
    if isinstance(model, bytes):
        return Interpreter(model_content=model, **options)
    return Interpreter(model_path=model, **options)


def _open_without_stick(
    model: str | os.PathLike[str] | bytes, stick: str | None, chosen: list[str]
) -> Interpreter | None:
    """An interpreter on what stands in for the absent `stick`, or None if nothing may.

    `chosen` has the names in EDGERUN_DEVICE. The stick stays in the list of devices, so that the fallback is told.
    """
    names_another_device = any(not name.startswith(_STICK_PREFIXES) for name in chosen)
    if names_another_device:
        return _open(model, device=_device_list(chosen, stick))
    allows_only_sticks = chosen and "auto" not in chosen
    if allows_only_sticks:
        return None
    interpreter = _open(model, device=_device_list(["edgetpu", "cpu"], stick))
    is_compiled = any(name == "edgetpu-custom-op" for name, _, _ in interpreter._model.operators(0))
    if is_compiled:
        has_twin = not isinstance(model, bytes) and _native.has_twin(model)
        return interpreter if has_twin else None
    # A program that names a stick for an uncompiled model is finding out whether that stick is there.
    return None if stick else interpreter


def _device_list(names: list[str], stick: str | None) -> str:
    """Joins `names`. If pycoral's name `stick` has a number, `edgetpu` becomes the stick with that number."""
    number = (stick or "").partition(":")[2]
    numbered = f"edgetpu:{number}" if number.isdecimal() else "edgetpu"
    return ",".join(numbered if name == "edgetpu" else name for name in names)


def set_verbosity(verbosity: int) -> bool:
    """Has no effect: errors and changes of device are always told, and nothing else is."""
    return True


def run_inference(interpreter: Interpreter, input_data: Any) -> None:
    """Fills the first input with the start of `input_data`, and invokes the model.

    It takes bytes, an array as its raw bytes, a Gst.Buffer, or a ctypes.c_void_p with a length. Unlike `invoke`, it
    allows views of the tensors to be held, and they then show the new outputs.
    """
    raw: Any
    if isinstance(input_data, tuple):
        raw = ctypes.string_at(*input_data)
    elif hasattr(input_data, "extract_dup"):
        raw = input_data.extract_dup(0, input_data.get_size())
    elif isinstance(input_data, np.ndarray):
        raw = np.ascontiguousarray(input_data)
    else:
        raw = input_data
    graph = interpreter._main
    index = graph.tensors.inputs[0]
    shape = graph.tensors.shapes[index]
    dtype = graph.tensors.dtype(index)
    given = np.frombuffer(raw, np.uint8)
    needed = math.prod(shape) * dtype.itemsize
    if given.size < needed:
        raise ValueError(f"input size={given.size}, expected={needed}.")
    graph.set(index, given[:needed].view(dtype).reshape(shape))
    graph.invoke()
