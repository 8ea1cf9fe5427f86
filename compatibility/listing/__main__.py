"""Writes a release's lists. Run it in a checkout of that release, on its build."""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from .arenas import list_arenas
from .build import Build
from .c_interface import list_constants, list_declarations
from .flags import list_flags
from .outcomes import observe
from .python_names import list_python_names


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with edgerun, edgerun-hil and lib_native.so")
    parser.add_argument("release", type=Path, help="the folder with the release's stored files")
    arguments = parser.parse_args()
    build = Build(arguments.build.resolve())
    release = arguments.release.resolve()

    write_lines(release / "flags.txt", list_flags(build))
    write_lines(release / "arenas.tsv", list_arenas(build))
    write_lines(release / "c-declarations.txt", list_declarations())
    write_lines(release / "c-constants.txt", list_constants())
    with TemporaryDirectory() as site:
        build.install_python_package(Path(site))
        write_lines(release / "python-names.txt", list_python_names())

    lines = Path(__file__).with_name("commands.txt").read_text().splitlines()
    commands = [line for line in lines if line and not line.startswith("#")]
    outcomes = {command: observe(build, command, release) for command in commands}
    write_lines(release / "outcomes.json", [json.dumps(outcomes, indent=1)])


main()
