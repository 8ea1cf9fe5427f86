"""The Python package's public names, with their parameters."""

import enum
import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from types import ModuleType
from typing import Any

# Private by their spelling, but programs written for tflite_runtime call them.
INHERITED_PREFIX = "_get_"


def parameters(function: Any) -> str:
    """As in a `def`, without annotations, and with `...` for each default."""
    bare = [
        parameter.replace(
            annotation=parameter.empty, default=parameter.empty if parameter.default is parameter.empty else ...
        )
        for parameter in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def public_modules() -> Iterator[ModuleType]:
    package = importlib.import_module("edgerun")
    yield package
    for module in pkgutil.walk_packages(package.__path__, "edgerun."):
        if "._" not in module.name:
            yield importlib.import_module(module.name)


def public_names(module: ModuleType) -> list[str]:
    """Those in `__all__`, or else the functions and classes that the module itself defines."""
    defined = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
    return sorted(getattr(module, "__all__", [name for name in defined if not name.startswith("_")]))


def describe(path: str, value: object) -> str:
    is_called = inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, (enum.Enum, Warning)))
    return path + parameters(value) if is_called else path


def list_python_names() -> Iterator[str]:
    """Lines such as `edgerun.interpreter:Interpreter.get_tensor(self, tensor_index, subgraph_index=...)`."""
    for module in public_modules():
        for name in public_names(module):
            value = getattr(module, name)
            path = f"{module.__name__}:{name}"
            yield describe(path, value)
            if inspect.isclass(value) and value.__module__ == module.__name__:
                for member in sorted(vars(value)):
                    if not member.startswith("_") or member.startswith(INHERITED_PREFIX) or member == "__call__":
                        yield describe(f"{path}.{member}", getattr(value, member))
