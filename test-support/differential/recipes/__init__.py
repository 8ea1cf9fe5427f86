"""Every recipe, and which one a model number stands for."""

from . import (
    binary,
    compressed,
    control,
    conversion,
    custom,
    dead,
    detection,
    lists,
    matrix,
    movement,
    networks,
    rare,
    recurrent,
    reduction,
    sized,
    spatial,
    stablehlo,
    unary,
)
from .recipe import Recipe

_COMMON = (binary, unary, conversion, matrix, spatial, reduction, movement, recurrent, control, detection, networks)
_RARE = (compressed, custom, lists, rare, sized, stablehlo)

RECIPES: dict[str, Recipe] = {recipe.name: recipe for family in _COMMON + _RARE for recipe in family.recipes()}
RECIPES |= {recipe.name: recipe for recipe in dead.recipes(RECIPES)}

# Every recipe comes once before any comes again.
_ROUND = [
    name
    for turn in range(max(recipe.weight for recipe in RECIPES.values()))
    for name, recipe in RECIPES.items()
    if recipe.weight > turn
]


def recipe_of(number: int) -> str:
    return _ROUND[number % len(_ROUND)]
