"""What a Unix socket adds to an invocation."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..frigate.peers import require
from .process import serving

MAX_OVERHEAD = 0.05
# Rounds are short and alternate, as a shared machine's speed drifts.
ROUNDS, RUNS = 40, 15


def overhead(edgerun: str, corpus: Path) -> None:
    ssd = corpus / "ssd_mobilenet_v1_coco_u8"

    def median_us(device: str) -> float:
        command = [edgerun, "bench", f"{ssd}/model.tflite", f"{ssd}/case0/input_0.npy", "--device", device]
        command += ["--threads", "1", "--runs", str(RUNS), "--json"]
        return float(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["median_us"])

    with TemporaryDirectory() as folder, serving([edgerun, "serve", "--http", f"unix:{folder}/s", "--threads", "1"]):
        local, served = np.array([[median_us("cpu"), median_us(f"unix:{folder}/s")] for _ in range(ROUNDS)]).T
    low, added, high = np.percentile(served / local - 1, [25, 50, 75])
    print(
        f"{np.median(served):.0f} us beside {np.median(local):.0f} us: {added:+.1%} (quartiles {low:+.1%}, {high:+.1%})"
    )
    require(added < MAX_OVERHEAD, f"the socket adds {MAX_OVERHEAD:.0%} or more")
