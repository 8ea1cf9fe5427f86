"""The C library's functions, constants and structures, from its headers."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from .build import ROOT

HEADERS = ROOT / "frontends/c/include"
INCLUDES = [f'#include "{header.relative_to(HEADERS)}"' for header in sorted(HEADERS.rglob("*.h"))]


def compile_c(lines: list[str], folder: Path, *flags: str) -> Path:
    """Builds a program from `lines`, which come after all the headers."""
    source = folder / "program.c"
    source.write_text("\n".join(["#include <stdio.h>", *INCLUDES, *lines, ""]))
    program = folder / "program"
    subprocess.run(["cc", "-Werror", f"-I{HEADERS}", source, "-o", program, *flags], check=True)
    return program


def header_text() -> str:
    text = "".join(header.read_text() for header in sorted(HEADERS.rglob("*.h")))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def list_declarations() -> list[str]:
    """The prototype of each function, as GCC normalizes it, and the types of callbacks."""
    with TemporaryDirectory() as folder:
        listing = Path(folder, "prototypes")
        compile_c(["int main(void) {}"], Path(folder), "-aux-info", str(listing))
        prototypes = re.findall(
            rf"^/\* {re.escape(str(HEADERS))}\S+ \*/ extern (.*)", listing.read_text(), re.MULTILINE
        )
    return re.findall(r"^typedef .*\(\*.*;", header_text(), re.MULTILINE) + sorted(prototypes)


def constant_expressions() -> Iterator[str]:
    text = header_text()
    for enumerators in re.findall(r"\benum\b[\w ]*\{(.*?)}", text, re.DOTALL):
        yield from re.findall(r"\w+", enumerators)
    for name, body in re.findall(r"((?:struct|union) \w+) \{(.*?)}", text, re.DOTALL):
        yield f"sizeof({name})"
        yield from (f"offsetof({name}, {member})" for member in re.findall(r"(\w+)(?:\[])?;", body))


def list_constants() -> list[str]:
    """The value of each enumerator, and the layout of each structure, as conditions in C."""
    prints = [f'printf("{expression} == %d\\n", (int){expression});' for expression in constant_expressions()]
    with TemporaryDirectory() as folder:
        program = compile_c(["int main(void) {", *prints, "}"], Path(folder))
        return subprocess.check_output([program], text=True).splitlines()
