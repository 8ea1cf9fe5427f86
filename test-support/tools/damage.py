"""Runs edgerun on damaged copies of models. Each run must end promptly, in exit 0 or in exit 3 with a message."""

import argparse
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

ADDRESS_SPACE_BYTES = 2 * 10**9
# Larger buffers are weights, where damage only changes the answer.
MAX_STRUCTURAL_BYTES = 64
EDGES = (0, 1, 2, 3, 255, 1000, 1 << 16, 1 << 24, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 0x7FC00000, 0x7F800000)


@dataclass(frozen=True)
class Original:
    name: str
    content: bytes
    structure: list[range]
    """The runs of bytes that are not weights."""
    shapes: list[int]
    """Where the sizes of the inputs are."""

    @staticmethod
    def read(path: Path) -> "Original":
        content = path.read_bytes()
        model = schema.Model.GetRootAs(content)
        buffers = (model.Buffers(index) for index in range(model.BuffersLength()))
        weights = sorted((_start(b, 4), b.DataLength()) for b in buffers if b.DataLength() > MAX_STRUCTURAL_BYTES)
        starts = [0, *(start + length for start, length in weights)]
        ends = [*(start for start, _ in weights), len(content)]
        graph = model.Subgraphs(0)
        inputs = [graph.Tensors(graph.Inputs(position)) for position in range(graph.InputsLength())]
        shapes = [_start(tensor, 4) + 4 * axis for tensor in inputs for axis in range(tensor.ShapeLength())]
        return Original(
            path.parent.name if path.stem == "model" else path.stem, content, list(map(range, starts, ends)), shapes
        )

    def damaged(self, draw: random.Random) -> bytes:
        content = bytearray(self.content)
        if draw.random() < 0.05:
            return bytes(content[: draw.randrange(len(content))])
        for _ in range(draw.choice((1, 1, 2, 4, 16))):
            at = draw.choice(draw.choices(self.structure, [len(run) for run in self.structure])[0])
            # An input's size is where one byte can ask for the most.
            if self.shapes and draw.random() < 0.03:
                at = draw.choice(self.shapes) + draw.randrange(4)
            match draw.randrange(3):
                case 0:
                    content[at] ^= 1 << draw.randrange(8)
                case 1:
                    content[at] = draw.randrange(256)
                case _:
                    content[at - at % 4 : at - at % 4 + 4] = struct.pack("<I", draw.choice(EDGES))
        return bytes(content)


def _start(table: object, slot: int) -> int:
    """Where the vector in a table's `slot` starts. The generated accessors tell only its contents."""
    raw = getattr(table, "_tab")  # noqa: B009
    return int(raw.Vector(raw.Offset(slot)))


def verdict(edgerun: str, model: Path, timeout: float) -> str:
    command = ["prlimit", f"--as={ADDRESS_SPACE_BYTES}", edgerun, str(model)]
    try:
        done = subprocess.run(command, capture_output=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        return "FAIL: still running"
    if done.returncode == 0:
        return "ran"
    if done.returncode == 3 and b"error: " in done.stderr:
        return "refused"
    return f"FAIL: exit {done.returncode}: {done.stderr[-200:]!r}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edgerun")
    parser.add_argument("corpus", type=Path, help="a folder of NAME/model.tflite, or of NAME.tflite")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one run")
    parser.add_argument("--keep", type=Path, help="a folder for the copies that fail")
    arguments = parser.parse_args()
    originals = [Original.read(path) for path in sorted(arguments.corpus.rglob("*.tflite"))]
    if not originals:
        parser.error(f"{arguments.corpus} has no models")

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:

        def attempt(number: int) -> tuple[str, float, str]:
            original = originals[number % len(originals)]
            path = Path(folder, f"{original.name}-{arguments.seed}-{number}.tflite")
            path.write_bytes(original.damaged(random.Random(f"{arguments.seed}/{number}")))
            start = time.monotonic()
            outcome = verdict(arguments.edgerun, path, arguments.timeout)
            seconds = time.monotonic() - start
            if outcome.startswith("FAIL"):
                print(f"{path.stem}: {outcome}", flush=True)
                if arguments.keep:
                    arguments.keep.mkdir(parents=True, exist_ok=True)
                    shutil.copy(path, arguments.keep)
            path.unlink()
            return outcome.split(":")[0], seconds, path.stem

        results = list(pool.map(attempt, range(arguments.count)))

    counts = Counter(outcome for outcome, _, _ in results)
    slowest = sorted(results, key=lambda result: -result[1])[:3]
    print(f"{counts['ran']} ran, {counts['refused']} were refused, {counts['FAIL']} failed")
    print("slowest:", ", ".join(f"{name} {seconds:.1f} s" for _, seconds, name in slowest))
    return 1 if counts["FAIL"] else 0


if __name__ == "__main__":
    sys.exit(main())
