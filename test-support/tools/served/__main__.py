"""python -m tools.served EDGERUN check|cut|overhead CORPUS, or EDGERUN soak test-support/signatures.tflite."""

import argparse
from pathlib import Path

from .check import check
from .cut import cut
from .overhead import overhead
from .soak import soak

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("edgerun")
parser.add_argument("part", choices=["check", "cut", "overhead", "soak"])
parser.add_argument("path", type=Path)
parser.add_argument("--requests", type=int, default=100_000)
arguments = parser.parse_args()
if arguments.part == "soak":
    soak(arguments.edgerun, arguments.path, arguments.requests)
else:
    {"check": check, "cut": cut, "overhead": overhead}[arguments.part](arguments.edgerun, arguments.path)
