"""Load time and memory as a graph grows, beside LiteRT. Run it from test-support, as `python -m tools.graph_size`."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from differential.graph import Graph, Operator, Quant, Role, Tensor, constant, options
from differential.serialize import serialize
from tools.memory import run_measured

QUANT = Quant((0.05,))
SHAPE = [1, 4, 4, 8]
ROUNDS = 5

LITERT = """
import json, sys, time
from ai_edge_litert.interpreter import Interpreter
start = time.perf_counter()
interpreter = Interpreter(sys.argv[1], num_threads=1)
interpreter.allocate_tensors()
print(json.dumps({"load_us": 1e6 * (time.perf_counter() - start)}))
interpreter.invoke()
"""


def activation(role: Role = Role.RESULT) -> Tensor:
    return Tensor("int8", role, [np.zeros(SHAPE, np.int8)], QUANT)


def add(graph: Graph, left: Tensor, right: Tensor) -> Tensor:
    graph.operators.append(Operator("ADD", [left, right], [output := activation()], options("Add")))
    return output


def convolve(graph: Graph, source: Tensor) -> Tensor:
    weights = constant(np.ones([8, 1, 1, 8]), "int8", Quant((0.01,)))
    bias = constant(np.zeros(8), "int32", Quant((0.0005,)))
    chosen = options("Conv2D", strideW=1, strideH=1)
    graph.operators.append(Operator("CONV_2D", [source, weights, bias], [output := activation()], chosen))
    return output


def residual(graph: Graph, count: int) -> Tensor:
    """Few tensors are live at once."""
    last = graph.inputs[0]
    for _ in range(count // 2):
        last = add(graph, last, convolve(graph, last))
    return last


def wide(graph: Graph, count: int) -> Tensor:
    """Half of all tensors are live at once."""
    last = graph.inputs[0]
    for branch in [convolve(graph, last) for _ in range(count // 2)]:
        last = add(graph, last, branch)
    return last


def write(path: Path, build: Callable[[Graph, int], Tensor], count: int) -> None:
    graph = Graph(inputs=[activation(Role.INPUT)])
    graph.outputs.append(build(graph, count))
    path.write_bytes(serialize(graph))


def measure(command: list[str]) -> tuple[float, float]:
    """The load time in ms, and the peak of resident memory in MB."""
    printed, peak = run_measured(command)
    return json.loads(printed)["load_us"] / 1000, peak


def compare(edgerun: str, path: Path) -> list[float]:
    """The medians of both figures for edgerun, and then for LiteRT, which take turns."""
    ours, theirs = [edgerun, str(path), "--threads=1", "--json"], [sys.executable, "-c", LITERT, str(path)]
    rounds = [measure(ours) + measure(theirs) for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edgerun")
    parser.add_argument("--operators", type=int, nargs="+", default=[1000, 10_000])
    arguments = parser.parse_args()
    print("| Graph | Operators | edgerun, ms | edgerun, MB | LiteRT, ms | LiteRT, MB |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tflite")
        write(path, residual, 2)
        _, our_base, _, their_base = compare(arguments.edgerun, path)
        for build in (residual, wide):
            for count in arguments.operators:
                write(path, build, count)
                ours, our_peak, theirs, their_peak = compare(arguments.edgerun, path)
                figures = (ours, our_peak - our_base, theirs, their_peak - their_base)
                print(f"| {build.__name__} | {count:,} |", *(f"{figure:,.1f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
