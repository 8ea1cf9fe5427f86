"""The time of a resize, an allocation and an invocation from Python, at alternating lengths, beside LiteRT.

The model has one float input of the shape [1, length]. Run it from test-support, as `python -m tools.resize`, with the
`edgerun` package on the path.
"""

import argparse
import importlib
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

RUNTIMES = ("edgerun", "ai_edge_litert.interpreter")
# openWakeWord gives its filter bank a chunk of 1,280 samples, with or without 480 of the chunk before.
DEFAULT_LENGTHS = ("1280,1760", "1280,1760,2560,3840", "1280,16000")
ROUNDS = 15
TURNS_IN_ROUND = 40


def microseconds_a_turn(interpreter: Any, lengths: Sequence[int]) -> float:
    """The CPU time of one turn, from the resize to a copy of the output, as the mean over all `lengths`."""
    generator = np.random.default_rng(0)
    chunks = [generator.uniform(-1, 1, (1, length)).astype(np.float32) for length in lengths]
    source = interpreter.get_input_details()[0]["index"]
    result = interpreter.get_output_details()[0]["index"]
    start = time.process_time()
    for chunk in chunks * TURNS_IN_ROUND:
        interpreter.resize_tensor_input(source, chunk.shape, strict=True)
        interpreter.allocate_tensors()
        interpreter.set_tensor(source, chunk)
        interpreter.invoke()
        interpreter.get_tensor(result)
    return (time.process_time() - start) * 1e6 / (len(chunks) * TURNS_IN_ROUND)


def race(model: Path, lengths: Sequence[int]) -> list[float]:
    """The median time of each of RUNTIMES. They take rounds in turn, so that a busy moment slows both."""
    interpreters = [importlib.import_module(name).Interpreter(str(model), num_threads=1) for name in RUNTIMES]
    rounds = [[microseconds_a_turn(interpreter, lengths) for interpreter in interpreters] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("lengths", nargs="*", default=DEFAULT_LENGTHS, help="lists of lengths, each with commas")
    parser.add_argument("--at-most", type=float, default=float("inf"), help="fail if any ratio is above this")
    arguments = parser.parse_args()
    ratios = []
    print("| Lengths | edgerun, µs | LiteRT, µs | Ratio |")
    for lengths in arguments.lengths:
        ours, theirs = race(arguments.model, [int(length) for length in lengths.split(",")])
        ratios.append(ours / theirs)
        print(f"| {lengths} | {ours:.0f} | {theirs:.0f} | {ratios[-1]:.2f} |", flush=True)
    return int(max(ratios) > arguments.at_most)


if __name__ == "__main__":
    sys.exit(main())
