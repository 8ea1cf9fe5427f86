"""python -m tools.frigate EDGERUN check|overhead|overload CORPUS, or EDGERUN soak DETECTOR [--requests N]."""

import argparse
import json
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .overload import overload
from .peers import Client, require, serving
from .soak import soak

SSD = "ssd_mobilenet_v1_coco_u8/model.tflite"
MAX_OVERHEAD = 0.10
ROUNDS = 100


def portrait(corpus: Path, side: int) -> NDArray[np.uint8]:
    return np.asarray(Image.open(corpus / "_media/grace_hopper.bmp").convert("RGB").resize((side, side)))[None]


def check(edgerun: str, corpus: Path) -> None:
    """Handshake, upload and detection over both transports, with an SSD and then a YOLO in its place."""
    with serving(edgerun, "--log-interval", "0.1") as server:
        models = [(corpus / SSD, 300), (corpus / "yolov8n_224_i8/model.tflite", 224)]
        for loads, (endpoint, (path, side)) in enumerate(zip(server.endpoints, models, strict=True), 1):
            client, name = Client(endpoint), f"{path.parent.name}.tflite"
            require(not client.has(name) and client.upload(name, path.read_bytes()), f"the upload of {name} failed")
            require(all(Client(endpoint).has(name) for _ in range(100)), "a handshake failed")
            require(client.upload(name, path.read_bytes()) and server.loads() == loads, "the model was loaded again")
            rows = client.detect(portrait(corpus, side))
            require(list(rows[:, 1]) == sorted(rows[:, 1], reverse=True), f"the rows are out of order: {rows}")
            _, score, top, left, bottom, right = rows[rows[:, 0] == 0][0]
            require(score > 0.5 and top < 0.2 < 0.9 < bottom and left < 0.3 < 0.8 < right, f"no person in {rows}")
            print(f"{name} over {endpoint.split(':')[0]}: a person at {score:.2f}; 100 handshakes loaded nothing")
        time.sleep(0.3)
        require("frames: 1 on cpu; latency: median" in server.log.read_text(), "there is no periodic line")


def overhead(edgerun: str, corpus: Path) -> None:
    """A client's round trip beside a bare invocation. Rounds are short, as a shared machine's speed drifts."""
    picture, runs, flags = portrait(corpus, 300), 7, ["--threads", "1"]
    with serving(edgerun, str(corpus / SSD), *flags) as server, NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, picture)

        def bare() -> float:
            command = [edgerun, "bench", str(corpus / SSD), file.name, "--runs", str(runs), "--json", *flags]
            return float(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["median_us"])

        def round_trip(client: Client) -> float:
            start = time.perf_counter()
            client.detect(picture)
            return (time.perf_counter() - start) * 1e6

        clients = [Client(endpoint) for endpoint in server.endpoints]
        rounds = [
            [bare(), *(median(round_trip(client) for _ in range(runs)) for client in clients)] for _ in range(ROUNDS)
        ]
        invocations, *trips = np.array(rounds).T
        added = [np.median(times / invocations) - 1 for times in trips]
        for endpoint, times, share in zip(server.endpoints, trips, added, strict=True):
            print(f"{endpoint.split(':')[0]}: {median(times):.0f} us beside {median(invocations):.0f} us, {share:+.1%}")
        require(max(added) < MAX_OVERHEAD, f"serving adds {MAX_OVERHEAD:.0%} or more")


parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("edgerun")
parser.add_argument("part", choices=["check", "overhead", "overload", "soak"])
parser.add_argument("path", type=Path)
parser.add_argument("--requests", type=int, default=100_000)
arguments = parser.parse_args()
if arguments.part == "soak":
    soak(arguments.edgerun, arguments.path.read_bytes(), arguments.requests)
elif arguments.part == "overload":
    # The older instructions stand for a slow board.
    for flags in ([], ["--isa", "avx2"], ["--isa", "sse4.1"]):
        overload(arguments.edgerun, arguments.path / SSD, portrait(arguments.path, 300), flags)
else:
    {"check": check, "overhead": overhead}[arguments.part](arguments.edgerun, arguments.path)
