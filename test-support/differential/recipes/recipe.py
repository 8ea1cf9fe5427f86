"""A recipe draws one kind of model: an operator, a type and perhaps a variant."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ..draw import QUANTIZED, Draw
from ..graph import Graph, Tensor

Built = Tensor | Sequence[Tensor] | Graph

FLOAT = ("float32",)
EIGHT_BIT = ("int8", "uint8")
WIDE = ("int32", "int64")
REAL = (*FLOAT, *QUANTIZED)
NUMBERS = (*REAL, *WIDE)
EVERY_TYPE = (*NUMBERS, "bool")


@dataclass(frozen=True)
class Recipe:
    name: str
    build: Callable[[Draw], Built]
    weight: int = 1
    """How many models it gets in a round."""
    steps: int = 1
    deep: bool = False
    """Several operators in a row."""
    flat: bool = False
    """The output is by nature short, constant or a copy of the input."""
    sized_by_data: bool = False
    """Outputs change their shapes from step to step, and may be empty."""


def short(dtype: str) -> str:
    return dtype.replace("float", "f").replace("uint", "u").replace("int", "i")


def each(
    name: str,
    types: Sequence[str],
    build: Callable[[Draw, str], Built],
    *,
    weight: int = 1,
    steps: int = 1,
    deep: bool = False,
    flat: bool = False,
) -> Iterator[Recipe]:
    def with_type(dtype: str, d: Draw) -> Built:
        return build(d, dtype)

    for dtype in types:
        yield Recipe(f"{name.lower()}_{short(dtype)}", partial(with_type, dtype), weight, steps, deep, flat)


def without(types: Sequence[str], *refused: str) -> list[str]:
    return [dtype for dtype in types if dtype not in refused]
