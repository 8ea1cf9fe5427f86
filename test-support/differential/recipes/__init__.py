"""Every recipe, and which one a model number stands for."""

from . import binary, control, conversion, detection, matrix, movement, networks, recurrent, reduction, spatial, unary
from .recipe import Recipe

_FAMILIES = (binary, unary, conversion, matrix, spatial, reduction, movement, recurrent, control, detection, networks)

RECIPES: dict[str, Recipe] = {recipe.name: recipe for family in _FAMILIES for recipe in family.recipes()}

# Every recipe comes once before any comes again.
_ROUND = [
    name
    for turn in range(max(recipe.weight for recipe in RECIPES.values()))
    for name, recipe in RECIPES.items()
    if recipe.weight > turn
]


def recipe_of(number: int) -> str:
    return _ROUND[number % len(_ROUND)]
