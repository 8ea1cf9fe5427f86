"""The `write` command: one tiny model for each recipe."""

import zlib
from pathlib import Path

from .recipes import RECIPES
from .tally import Tally
from .worker import Drawn, Worker, run_all


def _draw(worker: Worker, recipe: str) -> Drawn:
    # Keyed by name, so that a new recipe leaves the other files as they are.
    return worker.draw(recipe, [zlib.crc32(recipe.encode())], tiny=True)


def write(folder: Path, jobs: int) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    tally = Tally()
    written = size = 0
    for drawn in run_all(_draw, RECIPES, jobs):
        tally.add(drawn)
        if drawn.case:
            written += 1
            size += (folder / f"{drawn.recipe}.tflite").write_bytes(drawn.case.model)
            size += (folder / f"{drawn.recipe}.json").write_bytes(drawn.case.json().encode())
        else:
            print(f"FAIL {drawn.recipe}: {drawn.failure()}")
    tally.show()
    print(f"{written} models, {size} bytes")
    return written == len(RECIPES)
