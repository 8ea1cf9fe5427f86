"""Compares edgerun with LiteRT's reference kernels on random models."""

import argparse
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from .check import check, model_numbers
from .recipes import RECIPES
from .write import write


def natural(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if not any(map(compiled.search, RECIPES)):
        raise argparse.ArgumentTypeError(f"no recipe matches {text!r}")
    return compiled


def command(text: str) -> list[str]:
    words = shlex.split(text)
    if not words or not shutil.which(words[0]):
        raise argparse.ArgumentTypeError(f"{text!r} does not start with a program")
    return words


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m differential", description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    checking = actions.add_parser("check", help="run random models through edgerun")
    checking.add_argument("--edgerun", type=command, required=True, metavar="CMD", help="the command to test")
    checking.add_argument("--count", type=positive, default=10_000, metavar="N", help="how many models")
    checking.add_argument("--seed", type=natural, default=0, metavar="S")
    checking.add_argument("--first", type=natural, default=0, metavar="K", help="the model number to start from")
    checking.add_argument("--only", type=pattern, default="", metavar="REGEX", help="selects recipes by name")
    checking.add_argument("--keep", type=Path, metavar="DIR", help="where to keep failing models")
    writing = actions.add_parser("write", help="write one tiny model for each recipe")
    writing.add_argument("folder", type=Path, metavar="DIR")
    for action in (checking, writing):
        action.add_argument("--jobs", type=positive, default=os.cpu_count() or 1, metavar="N", help="models at a time")
    args = parser.parse_args()

    if args.action == "write":
        passed = write(args.folder, args.jobs)
    else:
        passed = check(args.edgerun, args.seed, model_numbers(args.first, args.count, args.only), args.keep, args.jobs)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
