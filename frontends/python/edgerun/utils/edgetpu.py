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
    is_content = isinstance(model_path_or_content, bytes)
    source: dict[str, Any] = {"model_content" if is_content else "model_path": model_path_or_content}
    if delegate is not None:
        return Interpreter(**source, experimental_delegates=[delegate])
    chosen = [name for name in os.environ.get("EDGERUN_DEVICE", "").split(",") if name]
    chosen_others = [name for name in chosen if not name.startswith(("edgetpu", "auto", "http:", "unix:"))]
    if chosen and chosen == chosen_others:
        return Interpreter(**source)
    try:
        stick = load_edgetpu_delegate({"device": device} if device else None)
    except ValueError:
        if chosen_others:
            return Interpreter(**source, device=",".join(_on_stick(device, chosen)))
        allows_cpu = not chosen or "auto" in chosen
        on_cpu = Interpreter(**source, device=",".join(_on_stick(device, ["edgetpu", "cpu"]))) if allows_cpu else None
        if on_cpu is None or not _can_stand_in(on_cpu, source.get("model_path"), is_stick_named=bool(device)):
            raise
        return on_cpu
    if chosen and not device:
        return Interpreter(**source)
    return Interpreter(**source, experimental_delegates=[stick])


def _on_stick(device: str | None, names: list[str]) -> list[str]:
    """`names`, where any stick means only the one that `device` numbers."""
    number = (device or "").partition(":")[2]
    return [f"edgetpu:{number}" if name == "edgetpu" and number.isdecimal() else name for name in names]


def _can_stand_in(interpreter: Interpreter, path: str | os.PathLike[str] | None, is_stick_named: bool) -> bool:
    """Whether the CPU runs the model in place of an absent stick."""
    if any(name == "edgetpu-custom-op" for name, _, _ in interpreter._model.operators(0)):
        return path is not None and _native.has_twin(path)
    # A program that names a stick for any model is finding out whether that stick is there.
    return not is_stick_named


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
