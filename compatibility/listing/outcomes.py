"""The exit code of a command, and the fields of the JSON that it prints."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from .build import ROOT, Build

JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}


class Outcome(TypedDict):
    exit_code: int
    # The type of each field, by its path. It is None for a field that was only seen as null.
    fields: dict[str, str | None]


def walk(value: object, path: str) -> Iterator[tuple[str, str | None]]:
    yield path, JSON_TYPES.get(type(value))
    if isinstance(value, dict):
        for key, member in value.items():
            yield from walk(member, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from walk(item, f"{path}[]")


def fields(output: str) -> dict[str, str | None]:
    """The fields of one JSON value, or of a stream of them, in jq's notation."""
    types: dict[str, str | None] = {}
    rest = output.strip()
    while rest:
        value, end = json.JSONDecoder().raw_decode(rest)
        rest = rest[end:].lstrip()
        for path, kind in walk(value, ""):
            types[path or "."] = kind or types.get(path)
    return dict(sorted(types.items()))


def observe(build: Build, command: str, release: Path) -> Outcome:
    """Runs `command` in a copy of the release's files, with the sample's photo beside them."""
    with TemporaryDirectory() as folder:
        shutil.copytree(release, folder, dirs_exist_ok=True)
        shutil.copytree(ROOT / "examples/sample", Path(folder, "sample"))
        outcome = build.run(command, Path(folder))
    return {"exit_code": outcome.returncode, "fields": fields(outcome.stdout) if "--json" in command else {}}
