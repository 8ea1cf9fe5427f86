"""The flags of every command, from its help."""

import re
from collections.abc import Iterator

from .build import Build

FLAG = re.compile(r"^ {2,6}(?:(-\w), )?(--[\w-]+)(?: <(\S+)>)?(.*?)(?=^ {2,6}-[\w-]|\Z)", re.MULTILINE | re.DOTALL)

# Valid values for the flags whose help lists none. Any other such flag is given the number 1.
VALUES = {
    "--clock": ["low", "medium", "standard", "max"],
    "--device": ["auto", "cpu:reference", "edgetpu:0", "edgetpu:2-1.4", "cuda:1", "xla:cpu", "xla:gpu", "xla:tpu"],
    "--devices": ["cpu,tflite", "litert,litert:reference,litert:xnnpack"],
    "--draw": ["1.png"],
    "--fit": ["stretch", "crop", "letterbox"],
    "--ir": ["plan", "stablehlo", "hlo", "cuda", "ptx"],
    "--isa": ["portable", "sse4.1", "avx2", "avx-vnni", "avx512", "neon32", "neon", "neon-dot", "neon-i8mm"],
    "--limit": ["arena-bytes=1", "tensors=1", "operators=1", "multiply-adds=1", "nesting=1", "loop-iterations=1"],
    "--mean": ["1", "1,2,3"],
    "--place": ["0..3=cuda,SOFTMAX=cpu"],
    "--sample-rate": ["16000"],
    "--shape": ["1x8", "0=1,8"],
    "--std": ["1", "1,2,3"],
    "--stream": ["pixels", "pixels:8x8", "samples", "tensors"],
    "--task": ["classify", "audio", "detect", "ssd", "yolo", "segment", "pose", "raw"],
    "--zmq": ["1", "ipc://socket", "tcp://127.0.0.1:1"],
}


def commands(build: Build, program: str) -> list[str]:
    table = build.output(program, "--help").split("Commands:\n")[1].split("\n\n")[0]
    return [name for name in re.findall(r"^  (\S+)", table, re.MULTILINE) if name != "help"]


def values(flag: str, description: str) -> list[str]:
    in_one_line = re.search(r"\[possible\s+values:\s+([^]]+)]", description)
    if in_one_line:
        return re.split(r",\s+", in_one_line[1])
    in_a_list = re.findall(r"^ +- ([\w-]+)", description, re.MULTILINE)
    return in_a_list or VALUES.get(flag, ["1"])


def list_flags(build: Build) -> Iterator[str]:
    """A command line for each flag, and for each of its values."""
    for program in ["edgerun", "edgerun-hil"]:
        for command in commands(build, program):
            for short, long, placeholder, description in FLAG.findall(build.output(program, command, "--help")):
                endings = [f"={value}" for value in values(long, description)] if placeholder else [""]
                for flag in filter(None, [short, long]):
                    yield from (f"{program} {command} {flag}{ending}" for ending in endings)
