"""The static arenas that firmware needs for the repository's models."""

import json
from collections.abc import Iterator

from .build import ROOT, Build


def list_arenas(build: Build) -> Iterator[str]:
    yield "model\tplanned at build\tplanned on the device"
    for model in [ROOT / "examples/sample/model.tflite", *sorted(ROOT.glob("test-support/models/*.tflite"))]:
        report = json.loads(build.output("edgerun", "inspect", model, "--target", "cortex-m4", "--json"))
        yield f"{model.relative_to(ROOT)}\t{report['arena_bytes']}\t{report['arena_bytes_planning_on_device']}"
