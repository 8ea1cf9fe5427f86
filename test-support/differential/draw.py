"""Random sizes, scales and values."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from .graph import Array, Quant, Role, Shape, Tensor, limits, storage

T = TypeVar("T")

QUANTIZED = ("int8", "uint8", "int16")
TILE_EDGES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65)
MAX_CHANNELS = 70
MAX_ELEMENTS = 3000
MAX_TINY_ELEMENTS = 36


class Draw:
    """The source of every choice in one model. `tiny` keeps the model small enough to commit."""

    def __init__(self, key: Sequence[int], steps: int, tiny: bool) -> None:
        self.rng = np.random.default_rng(key)
        self.steps = steps
        self.tiny = tiny
        # Scales that are all powers of two put many results on a rounding tie.
        self.dyadic = self.chance(0.15)

    def chance(self, probability: float = 0.5) -> bool:
        return self.rng.random() < probability

    def pick(self, *choices: T) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high, endpoint=True))

    def magnitude(self, low: float, high: float) -> float:
        """An f32 that is uniform in its logarithm."""
        return float(np.float32(low * (high / low) ** self.rng.random()))

    def size(self, high: int, tiny: int, low: int = 1) -> int:
        return self.between(low, tiny if self.tiny else high)

    def channels(self) -> int:
        if self.tiny:
            return self.between(2, 7)
        return self.pick(*TILE_EDGES) if self.chance() else self.between(1, MAX_CHANNELS)

    def shape(self, min_rank: int = 0, max_rank: int = 5) -> list[int]:
        rank = self.between(min_rank, max_rank)
        shape = [self.size(6, 3) for _ in range(rank)]
        if shape:
            shape[-1 if self.chance(0.8) else self.between(0, rank - 1)] = self.channels()
        while math.prod(shape) > (MAX_TINY_ELEMENTS if self.tiny else MAX_ELEMENTS):
            axis = self.between(0, rank - 2)
            shape[axis] = (shape[axis] + 1) // 2
        return shape

    def image(self, channels: int | None = None) -> list[int]:
        return [self.pick(1, 1, 1, 2, self.size(3, 1)), self.size(12, 5), self.size(12, 5), channels or self.channels()]

    def narrowed(self, shape: Shape) -> list[int]:
        """A shape that broadcasts to `shape`."""
        dropped = self.between(0, len(shape)) if self.chance() else 0
        return [1 if self.chance(0.4) else size for size in shape[dropped:]]

    def shape_pair(self, max_rank: int = 5) -> tuple[list[int], list[int]]:
        shape = self.shape(0, max_rank)
        a, b = (self.narrowed(shape) if self.chance(0.4) else shape for _ in range(2))
        return a, b

    def spell(self, axis: int, rank: int) -> int:
        """The axis, counted from either end."""
        return axis - rank if self.chance(0.35) else axis

    def axis(self, rank: int) -> int:
        return self.spell(self.between(0, rank - 1), rank)

    def index_type(self) -> str:
        return self.pick("int32", "int32", "int64")

    def scale(self, about: float) -> float:
        return 2.0 ** round(math.log2(about)) if self.dyadic else float(np.float32(about))

    def reach(self) -> float:
        """How far from zero a tensor's real values go: mostly near the bounds of the fused activations."""
        return self.magnitude(0.8, 12) if self.chance(0.85) else self.magnitude(0.02, 100)

    def quant(self, dtype: str, reach: float | None = None) -> Quant | None:
        if dtype not in QUANTIZED:
            return None
        low, high = limits(dtype)
        middle = (low + high + 1) // 2
        scale = self.scale(2 * (reach or self.reach()) / (high - low))
        if dtype == "int16":
            return Quant((scale,))
        near, anywhere = middle + self.between(-30, 30), self.between(low, high)
        return Quant((scale,), self.pick(near, near, near, anywhere, anywhere, middle, low, high))

    def covering(self, dtype: str, real: Array) -> Quant:
        """Parameters for `real`, often a little too narrow, so that some results saturate."""
        finite = real[np.isfinite(real)]
        least, most = float(finite.min(initial=0)), float(finite.max(initial=0))
        if least == most:
            most = 1.0
        low, high = limits(dtype)
        slack = self.magnitude(0.6, 1.6)
        if dtype == "int16":
            return Quant((self.scale(slack * max(most, -least) / high),))
        zero = round(low - least / (most - least) * (high - low))
        if self.chance(0.2):
            zero = self.pick(low, high, self.between(low, high))
        return Quant((self.scale(slack * (most - least) / (high - low)),), zero)

    def integers(self, shape: Shape, low: int, high: int) -> Array:
        """Uniform, bell-shaped, or nothing but the two extremes, which overflow narrow accumulators."""
        values = self.rng.integers(low, high, shape, endpoint=True)
        extremes = np.where(self.rng.random(shape) < 0.5, low, high)
        style = self.rng.random()
        if style < 0.06 and not self.tiny:
            return extremes
        if style < 0.3:
            values = values // 2 + self.rng.integers(low, high, shape, endpoint=True) // 2
        return np.where(self.rng.random(shape) < 0.06, extremes, np.clip(values, low, high))

    def floats(self, shape: Shape, reach: float) -> Array:
        """Bell-shaped, with some zeros, whole numbers and halves."""
        values = self.rng.normal(0, reach / 2.5, shape)
        # Adding zero turns -0 into 0: the two tie in a maximum, and either may win.
        return np.where(self.rng.random(shape) < 0.1, np.rint(values * 2) / 2 + 0.0, values)

    def values(self, dtype: str, shape: Shape, reach: float | None = None) -> Array:
        if dtype == "bool":
            values = self.rng.random(shape) < 0.5
        elif dtype.startswith("float"):
            values = self.floats(shape, reach or self.reach())
        elif reach and dtype not in QUANTIZED:
            values = self.integers(shape, -int(reach), int(reach))
        else:
            values = self.integers(shape, *limits(dtype))
        return np.asarray(values, storage(dtype))

    def input(self, dtype: str, shape: Shape, reach: float | None = None) -> Tensor:
        """A model input. 8-bit and 16-bit types are quantized, and their values span the type."""
        values = [self.values(dtype, shape, reach) for _ in range(self.steps)]
        return Tensor(dtype, Role.INPUT, values, self.quant(dtype, reach))

    def like(self, other: Tensor, shape: Shape | None = None) -> Tensor:
        """An input with the type and parameters of `other`."""
        tensor = self.input(other.dtype, other.shape if shape is None else shape)
        tensor.quant = other.quant
        return tensor


def given(values: object, dtype: str, quant: Quant | None = None) -> Tensor:
    """An input of a model that runs once."""
    return Tensor(dtype, Role.INPUT, [np.asarray(values, dtype)], quant)


def frozen(tensor: Tensor) -> Tensor:
    """The same values as a constant."""
    return Tensor(tensor.dtype, Role.CONSTANT, tensor.values[:1], tensor.quant)
