"""Runs birdnetlib, openWakeWord and pymicro-wakeword on edgerun and on LiteRT, and compares answers and times.

Run it from test-support, as `python -m tools.clients`, with the `edgerun` package and those libraries installed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

PROGRAMS = str(Path(__file__).with_name("programs.py"))
ROUNDS = 15
# Float kernels add in different orders, and these scores lie between 0 and 1.
TOLERANCE = 1e-3


def start(arguments: list[str], modules: str) -> subprocess.Popen[str]:
    path = os.pathsep.join([modules, *sys.path])
    environment = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, *arguments], stdin=pipe, stdout=pipe, text=True, env=environment)


def one_round(program: subprocess.Popen[str]) -> dict[str, Any]:
    assert program.stdin and program.stdout
    print(file=program.stdin, flush=True)
    report: dict[str, Any] = json.loads(program.stdout.readline())
    return report


def race(name: str, ours: list[str], theirs: list[str], modules: str) -> bool:
    """Prints a row of the table, and says whether it passes. The two take turns, so that a busy moment slows both."""
    with start(ours, modules) as on_edgerun, start(theirs, modules) as on_litert:
        first, *rounds = [(one_round(on_edgerun), one_round(on_litert)) for _ in range(1 + ROUNDS)]
    if "edgerun" in ours:
        assert "edgerun." in first[0]["runtime"] and "ai_edge_litert." in first[1]["runtime"], "the wrong runtime ran"
    found, expected = (report["answers"] for report in first)
    assert expected, f"{name} found nothing on LiteRT"
    difference = max(abs(found.get(key, 0) - expected.get(key, 0)) for key in found.keys() | expected.keys())
    ratio = statistics.median(own["seconds"] / other["seconds"] for own, other in rounds)
    times = [statistics.median(report["seconds"] for report in side) * 1e3 for side in zip(*rounds, strict=True)]
    print(
        f"| {name} | {len(expected)} | {difference:.1e} | {times[0]:.0f} | {times[1]:.0f} | {ratio:.2f} |", flush=True
    )
    return bool(difference <= TOLERANCE and ratio <= 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="libedgerun.so")
    parser.add_argument("media", help="the corpus's folder of sound files")
    arguments = parser.parse_args()
    print("| Library | Answers | Largest difference | edgerun, ms | LiteRT, ms | Ratio |")
    passes = []
    with TemporaryDirectory() as modules:
        # LiteRT under its old name, which these libraries import. edgerun must win over it.
        package = Path(modules, "tflite_runtime")
        package.mkdir()
        (package / "interpreter.py").write_text("from ai_edge_litert.interpreter import Interpreter\n")
        for name in ("birdnetlib", "openwakeword"):
            program = [PROGRAMS, name, arguments.media]
            passes.append(race(name, ["-m", "edgerun", *program], program, modules))
        program = [PROGRAMS, "pymicro_wakeword", arguments.media]
        passes.append(race("pymicro-wakeword", [*program, arguments.library], program, modules))
    return int(not all(passes))


if __name__ == "__main__":
    sys.exit(main())
