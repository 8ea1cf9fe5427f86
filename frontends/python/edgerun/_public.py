"""The names in `edgerun` itself."""

from ._devices import devices, parity
from ._graph import FallbackWarning
from ._install import install
from ._native import VERSION as __version__
from ._prediction import Prediction
from ._predictor import BadFrameWarning, GuessWarning, Predictor
from .adapters import classify, common, detect, segment
from .interpreter import Delegate, Interpreter, InterpreterWithCustomOps, OpResolverType, SignatureRunner, load_delegate
from .utils.dataset import read_label_file
from .utils.edgetpu import list_edge_tpus, make_interpreter

__all__ = [
    "BadFrameWarning",
    "Delegate",
    "FallbackWarning",
    "GuessWarning",
    "Interpreter",
    "InterpreterWithCustomOps",
    "OpResolverType",
    "Prediction",
    "Predictor",
    "SignatureRunner",
    "__version__",
    "classify",
    "common",
    "detect",
    "devices",
    "install",
    "list_edge_tpus",
    "load_delegate",
    "make_interpreter",
    "parity",
    "read_label_file",
    "segment",
]
