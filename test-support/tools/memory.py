"""The peak of resident memory: all of edgerun's process, beside what a model adds to LiteRT's.

Run it from test-support, as `python -m tools.memory`.
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

from tools import corpus

ROUNDS = 3

# With "idle" it does everything but open the model.
LITERT = """
import sys
import numpy as np
from ai_edge_litert.interpreter import Interpreter
inputs = [np.load(path) for path in sys.argv[3:]]
if sys.argv[1] != "idle":
    interpreter = Interpreter(sys.argv[2], num_threads=1)
    interpreter.allocate_tensors()
    for _ in range(3):
        for detail, values in zip(interpreter.get_input_details(), inputs):
            interpreter.set_tensor(detail["index"], values)
        interpreter.invoke()
"""


def run_measured(command: list[str]) -> tuple[str, float]:
    """What the command prints, and its peak in MB. A child of Python itself would inherit Python's peak."""
    done = subprocess.run(["/usr/bin/time", "--format=%M", *command], capture_output=True, text=True, check=True)
    return done.stdout, int(done.stderr.split()[-1]) * 1024 / 1e6


def peak(command: list[str]) -> float:
    return statistics.median(run_measured(command)[1] for _ in range(ROUNDS))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edgerun")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--isa", help="cap edgerun's instruction set")
    parser.add_argument("--at-most", type=float, default=float("inf"), help="fail if any excess is above these MB")
    arguments = parser.parse_args()
    flags = ["--device=cpu", "--threads=1", "--runs=2", *([f"--isa={arguments.isa}"] if arguments.isa else [])]
    excesses = []
    print("| Model | edgerun's process, MB | Added to LiteRT's, MB | Excess, MB |")
    for name in corpus.names(arguments.corpus):
        files = corpus.files(arguments.corpus, name)
        ours = peak([arguments.edgerun, "bench", *files, *flags])
        try:
            busy, idle = (peak([sys.executable, "-c", LITERT, mode, *files]) for mode in ("busy", "idle"))
        except subprocess.CalledProcessError:
            print(f"| `{name}` | {ours:.1f} | cannot run it | |")
            continue
        excesses.append(ours - (busy - idle))
        print(f"| `{name}` | {ours:.1f} | {busy - idle:.1f} | {excesses[-1]:.1f} |", flush=True)
    return int(max(excesses) > arguments.at_most)


if __name__ == "__main__":
    sys.exit(main())
