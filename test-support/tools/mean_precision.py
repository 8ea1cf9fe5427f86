"""Compares the mAP of `edgerun eval` with that of pycocotools on the boxes of `edgerun run`.

The true boxes are made up: they are the model's own, moved about, with some dropped and some marked as crowds.
"""

import contextlib
import io
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

MODELS = ["ssd_mobilenet_v1_coco_u8", "yolov8n_224_i8"]
PHOTOS = ["street.bmp", "grace_hopper.bmp", "squat.bmp"]
CROPS = 12
TOLERANCE = 0.001
random = np.random.default_rng(0)


def ask(edgerun: str, *arguments: object) -> Any:
    command = [edgerun, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def save_crops(media: Path, folder: Path) -> None:
    for number, name in enumerate(PHOTOS * CROPS):
        photo = Image.open(media / name).convert("RGB")
        left, top, right, bottom = random.uniform(0, 0.3, 4) * (photo.size * 2)
        photo.crop((left, top, photo.width - right, photo.height - bottom)).save(folder / f"{number}.png")


def check(edgerun: str, model: Path, folder: Path) -> bool:
    results = ask(edgerun, model, folder, "--threshold", 0.001, "--top", 300)["results"]
    found, truth, names = [], [], {}
    for image, result in enumerate(results):
        for detection in result["detections"]:
            left, top, right, bottom = detection["box"]
            box = np.array([left, top, right - left, bottom - top])
            entry = {"image_id": image, "category_id": detection["index"] + 1}
            found.append(entry | {"bbox": box.tolist(), "score": detection["score"]})
            if random.random() < detection["score"] ** 0.5:
                moved = box + random.normal(0, 0.06, 4) * np.tile(box[2:], 2)
                truth.append(entry | {"bbox": moved.tolist(), "area": 1, "iscrowd": int(random.random() < 0.1)})
                names[entry["category_id"]] = detection["label"] or f"class {detection['index']}"
    labels = {
        "images": [{"id": image, "file_name": f"{image}.png"} for image in range(len(results))],
        "annotations": [entry | {"id": number} for number, entry in enumerate(truth, 1)],
        "categories": [{"id": number, "name": name} for number, name in names.items()],
    }
    file = folder.parent / "labels.json"
    file.write_text(json.dumps(labels))
    own = ask(edgerun, "eval", model, folder, "--annotations", file)
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(file)
        evaluation = COCOeval(coco, coco.loadRes(found), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    pairs = [(own["map"], evaluation.stats[0]), (own["map50"], evaluation.stats[1])]
    print(f"{model.parent.name}, {len(truth)} objects:", *(f"{ours:.6f} and {theirs:.6f};" for ours, theirs in pairs))
    return all(abs(ours - theirs) <= TOLERANCE and 0 < theirs < 1 for ours, theirs in pairs)


def main(edgerun: str, corpus: str) -> bool:
    with TemporaryDirectory() as work:
        folder = Path(work, "photos")
        folder.mkdir()
        save_crops(Path(corpus, "_media"), folder)
        passes = [check(edgerun, Path(corpus, name, "model.tflite"), folder) for name in MODELS]
    return all(passes)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
