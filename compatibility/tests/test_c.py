"""A C program written for the release still compiles, and links."""

import re
import subprocess

from listing.build import RELEASE
from listing.c_interface import compile_c


def test_every_function_has_its_symbol_and_its_prototype(build, tmp_path):
    declarations = (RELEASE / "c-declarations.txt").read_text().splitlines()
    functions = [re.search(r"(\w+) \(", line)[1] for line in declarations if not line.startswith("typedef")]
    assert functions
    # The uses come first, so that only the headers can declare them. A second declaration must then agree.
    uses = [f"void *use_of_{name} = {name};" for name in functions]
    linking = [f"-L{build.folder}", f"-Wl,-rpath,{build.folder}", "-ledgerun"]
    program = compile_c([*uses, *declarations, "int main(void) {}"], tmp_path, *linking)
    assert subprocess.run([program]).returncode == 0


def test_constants_and_layouts_are_the_same(tmp_path):
    conditions = (RELEASE / "c-constants.txt").read_text().splitlines()
    assert conditions
    # Only the library makes tensors, and hands out pointers to single ones. So fields may be added at the end.
    conditions = [
        line.replace("sizeof(struct TfLiteTensor) ==", "sizeof(struct TfLiteTensor) >=") for line in conditions
    ]
    checks = [f'if (!({condition})) puts("{condition}");' for condition in conditions]
    program = compile_c(["int main(void) {", *checks, "}"], tmp_path)
    assert subprocess.check_output([program], text=True).splitlines() == []
