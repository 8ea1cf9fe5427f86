"""Runs .tflite models on CPUs and Coral sticks, in place of tflite_runtime and pycoral."""

import importlib
from typing import TYPE_CHECKING

from ._native import VERSION as __version__  # noqa: F401

if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Imports all the rest at first use. The `edgerun` command starts here too, and should not wait for NumPy."""
        if name == "__all__" or not name.startswith("_"):
            public = importlib.import_module("._public", __name__)
            globals().update({export: getattr(public, export) for export in public.__all__}, __all__=public.__all__)
            if name in globals():
                return globals()[name]
        raise AttributeError(f"module 'edgerun' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})
