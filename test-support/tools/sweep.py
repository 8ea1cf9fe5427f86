"""Times single operators over many shapes and types beside LiteRT, and lists every point where edgerun is slower.

Run it from test-support, as `python -m tools.sweep EDGERUN`. It needs a quiet machine.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from differential.graph import Graph, trace
from differential.serialize import serialize
from tools.sweep_points import points

# Below this, the microsecond that Python adds to LiteRT's time would count.
SHORTEST_US = 10
# A point that loses its first round gets this many in all, so that noise alone does not list it.
ROUNDS = 3


def time_litert(path: Path, graph: Graph, threads: int, seconds: float) -> float:
    """The median of an invocation, in microseconds."""
    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    for details, tensor in zip(interpreter.get_input_details(), graph.inputs, strict=True):
        interpreter.set_tensor(details["index"], tensor.values[0])
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < 4 or time.perf_counter() < deadline:
        start = time.perf_counter()
        interpreter.invoke()
        samples.append(time.perf_counter() - start)
    return 1e6 * statistics.median(samples[1:])


def race(path: Path, graph: Graph, arguments: argparse.Namespace) -> tuple[float, float]:
    """LiteRT's microseconds, and edgerun's speed-up."""
    flags = [f"--threads={arguments.threads}", f"--seconds={arguments.seconds}", "--device=cpu", "--json"]
    # Both sides get the same values, as the speed of floats can depend on them.
    values = [path.with_name(f"input_{number}.npy") for number in range(len(graph.inputs))]
    for file, tensor in zip(values, graph.inputs, strict=True):
        np.save(file, tensor.values[0])
    command = [arguments.edgerun, "bench", path, *values, *flags]
    rounds = []
    for _ in range(ROUNDS):
        theirs = time_litert(path, graph, arguments.threads, arguments.seconds)
        report = subprocess.run(command, capture_output=True, check=True).stdout
        rounds.append((theirs, theirs / json.loads(report)["median_us"]))
        if rounds[0][1] >= 1:
            break
    theirs, speedup = (statistics.median(column) for column in zip(*rounds, strict=True))
    return theirs, speedup


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edgerun")
    parser.add_argument("--only", default="", help="a regular expression for 'OPERATOR TYPE SHAPE'")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.02, help="for each side in each round")
    parser.add_argument("--floor", type=float, default=0, help="fail if a speed-up is below this")
    arguments = parser.parse_args()

    speedups = defaultdict(list)
    print("| Slower point | LiteRT, µs | Speed-up |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tflite")
        for point in points():
            name = f"{point.operator} {point.kind} {point.shape}"
            if not re.search(arguments.only, name):
                continue
            graph = trace([point.output])
            path.write_bytes(serialize(graph))
            theirs, speedup = race(path, graph, arguments)
            if theirs >= SHORTEST_US:
                speedups[point.operator, point.kind].append(speedup)
                if speedup < 1:
                    print(f"| {name} | {theirs:,.0f} | {speedup:.2f} |", flush=True)

    print("\n| Operator | Type | Points | Geometric mean | Slower | Lowest |")
    for (operator, kind), found in speedups.items():
        slower = sum(speedup < 1 for speedup in found)
        mean = statistics.geometric_mean(found)
        print(f"| {operator} | {kind} | {len(found)} | {mean:.2f} | {slower} | {min(found):.2f} |")
    every = [speedup for found in speedups.values() for speedup in found]
    print(f"\n{sum(speedup < 1 for speedup in every)} of {len(every)} points are slower")
    sys.exit(min(every) < arguments.floor)


if __name__ == "__main__":
    main()
