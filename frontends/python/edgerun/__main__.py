"""Runs a program that was written for tflite_runtime, ai_edge_litert or pycoral on edgerun, unchanged.

usage: python -m edgerun SCRIPT [ARGUMENT...]      (- for standard input)
       python -m edgerun -m MODULE [ARGUMENT...]
       python -m edgerun -c CODE [ARGUMENT...]

To run a model and no program, use the command: edgerun MODEL INPUT
"""

from __future__ import annotations

import builtins
import multiprocessing
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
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
    path = os.path.abspath(script)
    if script.endswith((".pyz", ".zip")) or os.path.isdir(script):
        set_program_folder(None)
        sys.path.insert(0, path)
        run_module("__main__", sets_argv=False)
        return
    set_program_folder(os.path.dirname(os.path.realpath(script)))
    with open(script, "rb") as file:
        source = file.read()
    run_source(source, path, __file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))


def set_program_folder(folder: str | None) -> None:
    """Replaces the working folder, which `python -m` has put first on the path unless it was told not to."""
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[:1] = [] if folder is None else [folder]


def new_main() -> ModuleType:
    """Unlike those of runpy's public functions, it stays `__main__` for threads and exit handlers that go on."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__builtins__=builtins, __annotations__={})
    return module


def run_source(source: str | bytes, name: str, **attributes: object) -> None:
    namespace = vars(new_main())
    namespace.update(attributes)
    exec(compile(source, name, "exec", dont_inherit=True), namespace)


def run_module(name: str, sets_argv: bool) -> None:
    """Calls what `python -m` itself calls."""
    new_main()
    vars(runpy)["_run_module_as_main"](name, sets_argv)


def report(error: Exception) -> NoReturn:
    """Ends as Python does after an exception, with a traceback that starts in the program."""
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    sys.excepthook(type(error), error.with_traceback(traceback), traceback)
    sys.exit(1)


def run(arguments: list[str]) -> None:
    if arguments[0] == "-m":
        sys.argv = ["-m", *arguments[2:]]
        run_module(arguments[1], sets_argv=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        set_program_folder("")
        run_source(arguments[1], "<string>")
    elif arguments[0] == "-":
        sys.argv = arguments
        set_program_folder("")
        run_source(sys.stdin.buffer.read(), "<stdin>", __file__="<stdin>", __cached__=None)
    else:
        sys.argv = arguments
        run_script(arguments[0])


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
    try:
        run(arguments)
    except Exception as error:
        report(error)


if __name__ == "__main__":
    main(sys.argv[1:])
