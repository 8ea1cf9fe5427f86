"""Runs edgerun on a case and describes the first difference."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .case import Case
from .graph import Array

TIMEOUT_S = 120
MAX_MESSAGE_CHARS = 300


def lay_out(case: Case, folder: Path) -> list[Path]:
    """Writes the model and its inputs. Returns them in the order that edgerun takes, which is also their names'."""
    paths = [folder / "model.tflite"]
    paths[0].write_bytes(case.model)
    for step, inputs in enumerate(case.inputs):
        for k, values in enumerate(inputs):
            paths.append(folder / f"input_{step}_{k}.npy")
            np.save(paths[-1], values.copy(order="C"))
    return paths


def difference(actual: Array, expected: Array, atol: float) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    agree = np.abs(actual - expected) <= atol if atol else actual == expected
    wrong = np.flatnonzero(~agree)
    if not wrong.size:
        return None
    first = f"[{wrong[0]}] is {actual.flat[wrong[0]]!s}, not {expected.flat[wrong[0]]!s}"
    return f"differs in {wrong.size} of {expected.size} values: {first}" + (f" within {atol:g}" if atol else "")


def disagreement(command: Sequence[str], device: str, case: Case, files: Sequence[Path], out: Path) -> str | None:
    arguments = [*command, *map(str, files), "--output-dir", str(out), "--device", device]
    try:
        process = subprocess.run(arguments, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return f"still running after {TIMEOUT_S} s"
    if process.returncode:
        message = " ".join(process.stderr.decode(errors="replace").replace(str(files[0]), files[0].name).split())
        return f"status {process.returncode}: {message[:MAX_MESSAGE_CHARS]}"
    for step, outputs in enumerate(case.outputs):
        for k, (expected, atol) in enumerate(zip(outputs, case.atols, strict=True)):
            name = f"{step}/output_{k}.npy" if len(case.outputs) > 1 else f"output_{k}.npy"
            try:
                actual = np.load(out / name)
            except (OSError, ValueError, EOFError) as error:
                return f"{name} cannot be read: {error}"
            if cause := difference(actual, expected, atol):
                return f"{name} {cause}"
    return None
