"""Listing devices, and comparing them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._tensors import Tensors


def devices() -> list[dict[str, Any]]:
    """Each device's `name`, whether it is `available`, what it is or the `reason` why not, and a `fix`."""
    return [dict(zip(("name", "available", "reason", "fix"), entry)) for entry in _native.devices()]


def parity(
    model: str | os.PathLike[str] | bytes,
    devices: Sequence[str] = ("cpu:reference", "cpu"),
    inputs: Iterable[Sequence[ArrayLike] | NDArray[Any]] | None = None,
    *,
    runs: int = 10,
    seed: int = 0,
    per_layer: bool = False,
    tolerance: int = 0,
    float_tolerance: float | None = None,
) -> dict[str, Any]:
    """Runs the same inputs on several devices, and compares each with the first.

    Each of `inputs` is one invocation: an array, or a list with one for each input. Without them there are `runs`
    random ones. `tolerance` is in quantization steps, and `float_tolerance` a fraction of a tensor's largest magnitude.

    The result has `passed`, `runs` and `comparisons`. Each of those has `device`, `passed`, `outputs` and
    `layers`, in which a tensor has `name`, `operator`, `values`, `differing`, `largest` and `passed`.
    """
    loaded = _native.Model.from_bytes(model) if isinstance(model, bytes) else _native.Model.open(model)
    names = devices.split(",") if isinstance(devices, str) else list(devices)
    tensors = Tensors(loaded, 0)
    comparer = _native.Parity(loaded, names, per_layer)
    count = 0
    for group in random_inputs(tensors, runs, seed) if inputs is None else inputs:
        arrays = [group] if isinstance(group, np.ndarray) else list(group)
        if len(arrays) != len(tensors.inputs):
            raise ValueError(f"the model takes {len(tensors.inputs)} inputs at a time, and got {len(arrays)}")
        comparer.compare(
            [
                tensors.checked(index, array).astype(tensors.dtype(index)).tobytes()
                for index, array in zip(tensors.inputs, arrays)
            ]
        )
        count += 1
    if count == 0:
        raise ValueError("there are no inputs to compare")
    comparisons = [
        {
            "device": name,
            "passed": all(drift["passed"] for drift in outputs + layers),
            "outputs": outputs,
            "layers": layers,
        }
        for name, (outputs, layers) in zip(names[1:], comparer.drifts(tolerance, float_tolerance))
    ]
    return {
        "passed": all(comparison["passed"] for comparison in comparisons),
        "runs": count,
        "comparisons": comparisons,
    }


def random_inputs(tensors: Tensors, runs: int, seed: int) -> Iterator[list[NDArray[Any]]]:
    generator = np.random.default_rng(seed)

    def draw(dtype: np.dtype[Any], shape: list[int]) -> NDArray[Any]:
        if dtype.kind in "fc":
            return generator.uniform(-1, 1, shape).astype(dtype)
        # Wide integers are usually indices or counts.
        least, most = (
            (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind != "b" and dtype.itemsize <= 2 else (0, 1)
        )
        return generator.integers(least, most + 1, shape).astype(dtype)

    for _ in range(runs):
        yield [draw(tensors.dtype(index), tensors.shapes[index]) for index in tensors.inputs]
