"""Programs that were written for other packages, run with `python -m edgerun`."""

import subprocess
import sys

import pytest

LIBRARY = """
import tflite_runtime.interpreter as old
from ai_edge_litert.interpreter import Interpreter
from pycoral.adapters import common
from pycoral.utils.edgetpu import make_interpreter
import pycoral.pipeline.pipelined_model_runner as pipeline

def owners(_=None):
    used = old.Interpreter, Interpreter, common.set_input, make_interpreter, pipeline.PipelinedModelRunner
    return sorted({thing.__module__.split(".")[0] for thing in used})
"""


@pytest.fixture
def program(tmp_path):
    """A folder with a library that imports them all, and a `tflite_runtime` that must not be touched."""
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "tflite_runtime").mkdir()
    (tmp_path / "tflite_runtime/__init__.py").write_text("raise SystemExit('the real one was imported')")
    return tmp_path / "program.py"


def run(*arguments, **more):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=300, **more)


def test_a_script_gets_edgerun_its_arguments_and_its_exit_code(program):
    program.write_text("import sys, library\nprint(__name__, library.owners(), sys.argv[1:])\nsys.exit(7)")
    done = run("-m", "edgerun", program, "--help", "-m")
    assert (done.stdout, done.returncode) == ("__main__ ['edgerun'] ['--help', '-m']\n", 7)


def test_a_module_and_a_line_of_code_run_too(program):
    program.write_text("import library\nprint(library.owners())")
    for arguments in (["-m", "program"], ["-c", "import program"]):
        assert run("-m", "edgerun", *arguments, cwd=program.parent).stdout == "['edgerun']\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_get_edgerun(program, method):
    program.write_text(
        "import multiprocessing, library\n"
        "def work(_): return library.owners()\n"
        "if __name__ == '__main__':\n"
        f"    with multiprocessing.get_context({method!r}).Pool(1) as pool: print(pool.map_async(work, [0]).get(120))"
    )
    assert run("-m", "edgerun", program).stdout == "[['edgerun']]\n"


OBSERVER = """
import atexit, sys
print(sorted(globals()), type(__builtins__), sys.argv, sys.path[:2], "numpy" in sys.modules)
atexit.register(lambda: print(vars(sys.modules["__main__"]) is globals()))
raise KeyError("the end")
"""


@pytest.mark.parametrize(
    "arguments", [["sub/__main__.py"], ["sub"], ["-m", "sub"], ["-m", "absent"], ["-c", OBSERVER], ["-"]]
)
def test_a_program_sees_what_it_sees_under_python(tmp_path, arguments):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/__main__.py").write_text(OBSERVER)
    plain = run(*arguments, "argument", cwd=tmp_path, input=OBSERVER)
    ours = run("-m", "edgerun", *arguments, "argument", cwd=tmp_path, input=OBSERVER)
    assert (ours.stdout, ours.returncode) == (plain.stdout, 1)
    # Newer Pythons also quote the lines of a program that has no file.
    assert [line for line in ours.stderr.splitlines() if not line.startswith("    ")] == [
        line for line in plain.stderr.splitlines() if not line.startswith("    ")
    ]


def test_install_leaves_the_rest_of_litert(litert, program):
    program.write_text(
        "import ai_edge_litert.interpreter, edgerun\n"
        "edgerun.install()\n"
        "import library\n"
        "from ai_edge_litert import interpreter, schema_py_generated\n"
        "print(library.owners(), interpreter.__name__, schema_py_generated.__name__)"
    )
    assert run(program).stdout == "['edgerun'] edgerun.interpreter ai_edge_litert.schema_py_generated\n"


def test_what_is_no_program_is_refused(sample):
    for arguments, reason in [([], "name a program"), (["x.py"], "no script"), ([sample / "model.tflite"], "a model")]:
        done = run("-m", "edgerun", *arguments)
        assert done.returncode == 2 and reason in done.stderr


def test_the_command_runs_without_numpy(sample):
    launcher = "import sys; from edgerun._command import main; code = main(); sys.exit(code + ('numpy' in sys.modules))"
    done = run("-c", launcher, sample / "model.tflite", sample / "cat.jpg", "--top", "1")
    assert done.returncode == 0 and done.stdout.split()[-1] == "cat"
    assert run("-c", launcher, "absent.tflite", "x.jpg").returncode == 3
