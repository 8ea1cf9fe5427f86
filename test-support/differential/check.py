"""The `check` command: compares edgerun with LiteRT on random models."""

import itertools
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .case import Case
from .compare import disagreement, lay_out
from .recipes import recipe_of
from .tally import Tally
from .worker import Drawn, Worker, run_all

DEVICES = ("cpu", "cpu:reference")


def model_numbers(first: int, count: int, only: re.Pattern[str]) -> list[int]:
    """The filter skips numbers and never reassigns them, so a number means the same model with or without it."""
    return list(itertools.islice((n for n in itertools.count(first) if only.search(recipe_of(n))), count))


def _problems(command: Sequence[str], case: Case, keep_as: Path | None) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = lay_out(case, folder)
        devices_by_cause: dict[str, list[str]] = {}
        for device in DEVICES:
            if cause := disagreement(command, device, case, files, folder / device.replace(":", "-")):
                devices_by_cause.setdefault(cause, []).append(device)
        if devices_by_cause and keep_as:
            (folder / "model.json").write_text(case.json())
            for step, outputs in enumerate(case.outputs):
                for k, values in enumerate(outputs):
                    np.save(folder / f"expected_{step}_{k}.npy", values)
            shutil.copytree(folder, keep_as, dirs_exist_ok=True)
    return [f"on {' and '.join(devices)}, {cause}" for cause, devices in devices_by_cause.items()]


def check(command: Sequence[str], seed: int, numbers: Sequence[int], keep: Path | None, jobs: int) -> bool:
    def check_one(worker: Worker, number: int) -> tuple[Drawn, list[str]]:
        drawn = worker.draw(recipe_of(number), [seed, number])
        if not drawn.case:
            return drawn, [drawn.failure()]
        return drawn, _problems(command, drawn.case, keep and keep / f"{drawn.recipe}-{seed}-{number}")

    tally = Tally()
    failed = 0
    for number, (drawn, problems) in zip(numbers, run_all(check_one, numbers, jobs), strict=True):
        tally.add(drawn)
        failed += bool(problems)
        for problem in problems:
            print(f"FAIL {drawn.recipe} #{number}: {problem}", flush=True)
    tally.show()
    print(f"{len(numbers)} models under seed {seed}: {failed} failed")
    return not failed
