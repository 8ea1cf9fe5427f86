"""Run it from test-support, as `python -m tools.predictor`, with the `edgerun` package and `ultralytics` installed.

Ultralytics reaches for the network, so run it where there is none.
"""

import argparse
import importlib
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["answers", "speed"])
    parser.add_argument("shared", type=Path, help="the folder that has the corpus and the zoo")
    arguments = parser.parse_args()
    with TemporaryDirectory() as settings:
        # Ultralytics reads these when it is imported.
        os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=settings)
        importlib.import_module("ultralytics").settings.update(sync=False)
        return int(not importlib.import_module(f"{__package__}.{arguments.check}").check(arguments.shared))


if __name__ == "__main__":
    sys.exit(main())
