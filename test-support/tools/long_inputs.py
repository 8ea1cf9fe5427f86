"""The peak of resident memory on many photos, a long table and a long sound, at one and at ten times the size.

Run it from test-support, as `python -m tools.long_inputs`.
"""

import argparse
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

PHOTO = Path(__file__).resolve().parents[2] / "examples/sample/cat.jpg"
COMMANDS = {
    "run": [],
    "bench": ["--runs=1"],
    "soak": ["--seconds=1"],
    "parity": ["--devices=cpu,cpu"],
}
# Some file systems allow no more links to one file than 65,000.
LINKS_TO_A_FILE = 10_000
CD_BYTES_A_SECOND = 44_100 * 4


def photos(folder: Path, times: int) -> list[str]:
    for number in range(10_000 * times):
        first = folder / f"{number - number % LINKS_TO_A_FILE}.jpg"
        if number % LINKS_TO_A_FILE:
            os.link(first, folder / f"{number}.jpg")
        else:
            first.write_bytes(PHOTO.read_bytes())
    return [str(folder)]


def table(folder: Path, times: int) -> list[str]:
    row = "1.2345678901234567\n"
    with (folder / "table.csv").open("w") as file:
        for _ in range(times):
            file.write(row * (24_000_000 // len(row)))
    return [file.name]


def sound(folder: Path, times: int) -> list[str]:
    """Silence, with the open-ended header of a recorder, since ten hours are more than a header can state."""
    fields = struct.pack("<IHHIIHH", 16, 1, 2, 44_100, CD_BYTES_A_SECOND, 4, 16)
    with (folder / "sound.wav").open("wb") as file:
        file.write(b"RIFF\xff\xff\xff\xffWAVEfmt " + fields + b"data\xff\xff\xff\xff")
        file.truncate(file.tell() + 3600 * times * CD_BYTES_A_SECOND)
    return [file.name]


CASES: list[tuple[str, str, Callable[[Path, int], list[str]]]] = [
    ("10,000 photos", "mlperf_vww_i8", photos),
    ("A table of 24 MB", "tflm_hello_world_i8", table),
    ("An hour of CD sound", "yamnet_i8", sound),
]


def peak(command: list[str]) -> float:
    """In MB. A child of Python itself would inherit Python's peak."""
    timed = ["/usr/bin/time", "--format=%M", *command]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True)
    return int(done.stderr.split()[-1]) * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edgerun")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--at-most", type=float, default=float("inf"), help="fail if any peak is above these MB")
    arguments = parser.parse_args()
    highest = 0.0
    print(f"| Input | Times | {' | '.join(f'`{name}`' for name in COMMANDS)} |")
    for title, name, make in CASES:
        model = str(arguments.corpus / name / "model.tflite")
        for times in 1, 10:
            with tempfile.TemporaryDirectory() as folder:
                inputs = make(Path(folder), times)
                peaks = [
                    peak([arguments.edgerun, command, model, *inputs, "--threads=1", *flags])
                    for command, flags in COMMANDS.items()
                ]
            highest = max(highest, *peaks)
            print(f"| {title} | {times} | {' | '.join(f'{found:.0f}' for found in peaks)} |", flush=True)
    return int(highest > arguments.at_most)


if __name__ == "__main__":
    sys.exit(main())
