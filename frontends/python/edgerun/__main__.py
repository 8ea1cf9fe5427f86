"""Runs a program that was written for tflite_runtime, ai_edge_litert or pycoral on edgerun, unchanged.

usage: python -m edgerun SCRIPT [ARGUMENT...]
       python -m edgerun -m MODULE [ARGUMENT...]
       python -m edgerun -c CODE [ARGUMENT...]

To run a model and no program, use the command: edgerun MODEL INPUT
"""

from __future__ import annotations

import multiprocessing
import os
import runpy
import sys
from types import ModuleType
from typing import NoReturn

from ._install import install

WRONG_USAGE = 2


def refuse(reason: str) -> NoReturn:
    print(f"error: {reason}\n\n{__doc__}", file=sys.stderr)
    sys.exit(WRONG_USAGE)


def run_script(script: str) -> None:
    if not os.path.exists(script):
        refuse(f"there is no script {script!r}")
    if script.endswith(".tflite"):
        refuse(f"{script!r} is a model, and not a Python program")
    # As `python SCRIPT` does, it puts the script's folder on the path in place of the working folder.
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    if script.endswith((".pyz", ".zip")) or os.path.isdir(script):
        runpy.run_path(script, run_name="__main__")
    else:
        with open(script, "rb") as file:
            source = file.read()
        run_as_main(source, os.path.abspath(script))


def run_as_main(source: str | bytes, path: str | None) -> None:
    """Unlike runpy's, this module stays `__main__` afterwards, for threads and exit handlers that go on."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    if path is not None:
        module.__file__ = path
    exec(compile(source, path or "<string>", "exec", dont_inherit=True), vars(module))


def main(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return
    if arguments in ([], ["-m"], ["-c"]):
        refuse("name a program to run")
    install()
    if "forkserver" in multiprocessing.get_all_start_methods():
        # The server would import the program before a worker has installed edgerun.
        multiprocessing.set_forkserver_preload([])
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        run_as_main(arguments[1], None)
    else:
        sys.argv = arguments
        run_script(arguments[0])


if __name__ == "__main__":
    main(sys.argv[1:])
