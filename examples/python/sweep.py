"""Sweeps a folder of photos with Ray Data: each one's class, and whether a device agrees with the reference kernels.

    python sweep.py MODEL FOLDER [--device D] [--address RAY_CLUSTER | --in-process]

It prints a line of JSON for each photo. The model takes 8-bit RGB.
"""

import argparse
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from edgerun import Interpreter, classify, common


class Judge:
    """Each of Ray's workers makes one, and so loads the model once."""

    def __init__(self, model: Path, device: str) -> None:
        self.interpreters = [Interpreter(model, device=name) for name in (device, "cpu:reference")]
        for interpreter in self.interpreters:
            interpreter.allocate_tensors()

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        photo = ImageOps.exif_transpose(Image.open(io.BytesIO(row["bytes"]))).convert("RGB")
        for interpreter in self.interpreters:
            black = np.iinfo(common.input_details(interpreter, "dtype")).min
            common.set_input(interpreter, np.asarray(photo.resize(common.input_size(interpreter)), int) + black)
            interpreter.reset_all_variables()
            interpreter.invoke()
        scores, reference = map(classify.get_scores, self.interpreters)
        best = int(scores.argmax())
        return {
            "photo": Path(row["path"]).name,
            "class": best,
            "score": float(scores[best]),
            "agrees": bool((scores == reference).all()),
        }


def on_ray(paths: list[Path], model: Path, device: str, address: str | None) -> list[dict[str, Any]]:
    # Ray reads these as it is imported. Without a cluster, it stays on loopback.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    if address is None:
        ray.init("local", include_dashboard=False, log_to_driver=False, _node_ip_address="127.0.0.1")
    else:
        ray.init(address, log_to_driver=False)
    photos = ray.data.read_binary_files([str(path.resolve()) for path in paths], include_paths=True)
    # One core is left for reading.
    workers = ray.data.ActorPoolStrategy(min_size=1, max_size=max(1, int(ray.cluster_resources()["CPU"]) - 1))
    return list(photos.map(Judge, fn_constructor_args=(model, device), compute=workers).take_all())


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--address")
    parser.add_argument("--in-process", action="store_true")
    arguments = parser.parse_args()
    paths = [path for path in arguments.folder.iterdir() if path.suffix.lower() in Image.registered_extensions()]
    model = arguments.model.resolve()
    if arguments.in_process:
        judge = Judge(model, arguments.device)
        rows = [judge({"path": path, "bytes": path.read_bytes()}) for path in paths]
    else:
        rows = on_ray(paths, model, arguments.device, arguments.address)
    for row in sorted(rows, key=lambda row: row["photo"]):
        print(json.dumps(row))


if __name__ == "__main__":
    main()
