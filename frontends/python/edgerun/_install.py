"""Answering to the names of other packages."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.util
import multiprocessing.spawn
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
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
    "pycoral.learn": "learn",
    "pycoral.learn.backprop": "learn.backprop",
    "pycoral.learn.backprop.softmax_regression": "learn.backprop.softmax_regression",
    "pycoral.learn.imprinting": "learn.imprinting",
    "pycoral.learn.imprinting.engine": "learn.imprinting.engine",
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
    if "ai_edge_litert" not in sys.modules and importlib.util.find_spec("ai_edge_litert") is None:
        add_package("ai_edge_litert")
    sys.meta_path.insert(0, StandInImporter())
    for name in STAND_INS:
        was_imported = sys.modules.pop(name, None) is not None
        if was_imported:
            importlib.import_module(name)
    pass_on_to_workers()
    _is_installed = True


class StandInImporter:
    """Imports a stand-in only when the program asks for it.

    The stand-ins import NumPy, and programs set variables such as OMP_NUM_THREADS before their own import of that.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, StandInLoader()) if name in STAND_INS else None


class StandInLoader(importlib.abc.Loader):
    def exec_module(self, module: ModuleType) -> None:
        """An import gives whatever this leaves in `sys.modules`, so edgerun's module keeps its own name."""
        sys.modules[module.__name__] = importlib.import_module(f"edgerun.{STAND_INS[module.__name__]}")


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
