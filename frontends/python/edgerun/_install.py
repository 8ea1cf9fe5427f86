"""Answering to the names of other packages."""

from __future__ import annotations

import importlib
import importlib.util
import multiprocessing.spawn
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

from . import _native

# Each module of another package, and the one of edgerun's that stands in for it. Parents come before their children.
STAND_INS = {
    "tflite_runtime.interpreter": "interpreter",
    "ai_edge_litert.interpreter": "interpreter",
    "pycoral.adapters": "adapters",
    "pycoral.adapters.classify": "adapters.classify",
    "pycoral.adapters.common": "adapters.common",
    "pycoral.adapters.detect": "adapters.detect",
    "pycoral.adapters.segment": "adapters.segment",
    "pycoral.pipeline": "pipeline",
    "pycoral.pipeline.pipelined_model_runner": "pipeline.pipelined_model_runner",
    "pycoral.utils": "utils",
    "pycoral.utils.dataset": "utils.dataset",
    "pycoral.utils.edgetpu": "utils.edgetpu",
}
# The releases whose interfaces these are, for programs that compare versions.
VERSIONS = {"tflite_runtime": "2.19.0", "ai_edge_litert": "2.4.1", "pycoral": "2.0.0"}

_is_installed = False


def install() -> None:
    """Makes `tflite_runtime`, `ai_edge_litert.interpreter` and `pycoral` mean edgerun, for every later import.

    It holds inside libraries, where the real packages are installed, and in the workers of `multiprocessing`.
    Call it before any import of those packages: a name that is already bound keeps its meaning.
    """
    global _is_installed
    if _is_installed:
        return
    add_package("tflite_runtime")
    add_package("pycoral")
    # LiteRT has much beside its interpreter, and that stays available.
    try:
        importlib.import_module("ai_edge_litert")
    except ImportError:
        add_package("ai_edge_litert")
    for name, own_name in STAND_INS.items():
        module = importlib.import_module(f"edgerun.{own_name}")
        parent, _, child = name.rpartition(".")
        sys.modules[name] = module
        setattr(sys.modules[parent], child, module)
    pass_on_to_workers()
    _is_installed = True


def add_package(name: str) -> None:
    """Adds a package with no folder, so that nothing of the real one can be imported through it."""
    package = importlib.util.module_from_spec(ModuleSpec(name, loader=None, is_package=True))
    vars(package)["__version__"] = f"{VERSIONS[name]}+edgerun.{_native.VERSION}"
    sys.modules[name] = package


class InstallWhenUnpickled:
    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return install, ()


def pass_on_to_workers() -> None:
    """A worker that is not forked starts a new Python, which unpickles its settings before it imports the program."""
    describe_worker = multiprocessing.spawn.get_preparation_data

    def describe_worker_with_edgerun(name: str) -> dict[str, Any]:
        return {**describe_worker(name), "edgerun": InstallWhenUnpickled()}

    multiprocessing.spawn.get_preparation_data = describe_worker_with_edgerun
