"""The layout of a folder of published models."""

import json
from pathlib import Path


def names(corpus: Path) -> list[str]:
    return [entry["name"] for entry in json.loads((corpus / "manifest.json").read_text())]


def files(corpus: Path, name: str) -> list[str]:
    """The model, and then the inputs of its first case."""
    inputs = sorted((corpus / name / "case0").glob("input_*.npy"), key=lambda path: int(path.stem.split("_")[1]))
    return [str(path) for path in [corpus / name / "model.tflite", *inputs]]
