"""Instructions for one inference on emulated AArch64 cores, beside LiteRT's. They are counts, not times.

Run it from test-support, as `python -m tools.instructions`.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import corpus

CORES = ("cortex-a72", "cortex-a76")


def peer_counts(page: Path) -> dict[str, list[int]]:
    """For each 8-bit model and core, the lower of LiteRT's counts with XNNPACK and without."""
    section = page.read_text().split("AArch64: LiteRT")[1].split("\n## ")[0]
    counts = {}
    for name, cells in re.findall(r"^\| `(\w+_[iu]8)` \|(.*)\|$", section, re.MULTILINE):
        a72, a76, _, builtin_a72, builtin_a76 = (int(cell.replace(",", "")) for cell in cells.split("|"))
        counts[name] = [min(a72, builtin_a72), min(a76, builtin_a76)]
    return counts


def count(plugin: Path, edgerun: str, core: str, files: list[str]) -> int:
    """Three runs less two, which leaves one warm run."""
    emulator = ["qemu-aarch64", "-cpu", core, "-L", "/usr/aarch64-linux-gnu", "-plugin", str(plugin)]
    command = [*emulator, edgerun, "bench", *files, "--device=cpu", "--threads=1", "--json", "--runs"]
    fewer, more = (
        int(subprocess.run([*command, runs], capture_output=True, text=True, check=True).stderr.split()[-1])
        for runs in ("1", "2")
    )
    return more - fewer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edgerun", help="built for aarch64")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("baselines", type=Path, help="the page with LiteRT's counts")
    parser.add_argument("--only", default="", help="a regular expression for model names")
    parser.add_argument("--at-most", type=float, default=float("inf"), help="fail above this geometric mean")
    arguments = parser.parse_args()
    peers = {
        name: counts for name, counts in peer_counts(arguments.baselines).items() if re.search(arguments.only, name)
    }
    ratios = []
    print("| Model |", *(f"{core} | of LiteRT's |" for core in CORES))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        plugin = Path(folder, "instructions.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_suffix(".c"), "-o", plugin], check=True)
        for name, theirs in sorted(peers.items()):
            files = corpus.files(arguments.corpus, name)
            ours = [
                job.result() for job in [pool.submit(count, plugin, arguments.edgerun, core, files) for core in CORES]
            ]
            ratios.append([own / peer for own, peer in zip(ours, theirs, strict=True)])
            cells = (f"{own:,} | {ratio:.2f} |" for own, ratio in zip(ours, ratios[-1], strict=True))
            print(f"| `{name}` |", *cells, flush=True)
    means = [statistics.geometric_mean(column) for column in zip(*ratios, strict=True)]
    print("| Geometric mean |", *(f"| {mean:.2f} |" for mean in means))
    return int(max(means) > arguments.at_most)


if __name__ == "__main__":
    sys.exit(main())
