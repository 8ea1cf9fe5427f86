"""Runs .tflite models on CPUs and Coral sticks, in place of tflite_runtime and pycoral."""

from ._devices import devices, parity
from ._graph import FallbackWarning
from ._native import VERSION as __version__
from .adapters import classify, common, detect, segment
from .interpreter import Delegate, Interpreter, OpResolverType, SignatureRunner, load_delegate
from .utils.dataset import read_label_file
from .utils.edgetpu import list_edge_tpus, make_interpreter

__all__ = [
    "Delegate",
    "FallbackWarning",
    "Interpreter",
    "OpResolverType",
    "SignatureRunner",
    "__version__",
    "classify",
    "common",
    "detect",
    "devices",
    "list_edge_tpus",
    "load_delegate",
    "make_interpreter",
    "parity",
    "read_label_file",
    "segment",
]
