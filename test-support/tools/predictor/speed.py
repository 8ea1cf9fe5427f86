"""Times the preparing of a camera's frame beside Pillow, and a whole photo beside the `ultralytics` package."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import cv2
import numpy as np
import torch
from ai_edge_litert import interpreter as litert
from PIL import Image
from ultralytics import YOLO

import edgerun

from .exports import constant_model

ROUNDS = 61
FRAME_SIZE = (1920, 1080)
INPUT_SIDE = 300
MAX_SHARE_OF_PILLOW = 0.25
MAX_SHARE_OF_ULTRALYTICS = 0.5


class OneThreadInterpreter(litert.Interpreter):  # type: ignore[misc]
    def __init__(self, model_path: str, **arguments: object) -> None:
        super().__init__(model_path, **arguments | {"num_threads": 1})


def race(name: str, ours: Callable[[], object], theirs: Callable[[], object], limit: float) -> bool:
    """Prints a row of the table. The two take turns, so that a busy moment slows both."""

    def milliseconds(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) * 1e3

    _warm_up, *rounds = [(milliseconds(ours), milliseconds(theirs)) for _ in range(1 + ROUNDS)]
    own, other = (statistics.median(times) for times in zip(*rounds, strict=True))
    ratio = statistics.median(own / other for own, other in rounds)
    print(f"| {name} | {own:.2f} | {other:.2f} | {ratio:.2f} |", flush=True)
    return ratio <= limit


def race_frames(photo: Image.Image) -> list[bool]:
    """The model computes nothing, so this is all of `predict` around it: for floats, the costliest input."""
    model = constant_model([1, INPUT_SIDE, INPUT_SIDE, 3], [np.zeros(1)], {})
    predictor = edgerun.Predictor(model, task="raw", mean=0, std=255, threads=1)
    frame = photo.resize(FRAME_SIZE)
    rgb = np.asarray(frame)
    planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
    chroma = planes[FRAME_SIZE[1] :].reshape(2, -1).T.reshape(-1, FRAME_SIZE[0])
    nv12 = np.vstack([planes[: FRAME_SIZE[1]], chroma])

    def pillow() -> object:
        return frame.resize((INPUT_SIDE, INPUT_SIDE), Image.Resampling.BILINEAR)

    return [
        race("1080p RGB, beside Pillow's resize", lambda: predictor.predict(rgb), pillow, MAX_SHARE_OF_PILLOW),
        race(
            "1080p NV12, beside the same", lambda: predictor.predict(nv12, layout="nv12"), pillow, MAX_SHARE_OF_PILLOW
        ),
    ]


def race_photo(model: Path, photo: Path) -> bool:
    predictor = edgerun.Predictor(model, threads=1)
    package = YOLO(str(model))
    with mock.patch.object(litert, "Interpreter", OneThreadInterpreter):
        assert len(package.predict(str(photo), verbose=False)[0].boxes) > 0 and predictor.predict(photo).detections
    # Ultralytics sets its own number when it first predicts.
    torch.set_num_threads(1)
    return race(
        f"{model.parent.name}/{model.stem}, beside ultralytics",
        lambda: predictor.predict(photo).detections,
        lambda: package.predict(str(photo), verbose=False),
        MAX_SHARE_OF_ULTRALYTICS,
    )


def check(shared: Path) -> bool:
    cv2.setNumThreads(1)
    photo = Image.open(shared / "corpus/_media/grace_hopper.bmp").convert("RGB")
    print("| Work | edgerun, ms | Peer, ms | Ratio |")
    passes = race_frames(photo)
    with TemporaryDirectory() as folder:
        jpeg = Path(folder, "photo.jpg")
        photo.save(jpeg, quality=90)
        for model in ("corpus/yolov8n_224_i8/model", "zoo/yolofluttera-yolov8n_int8", "zoo/cvyolov8andr-yolov8n_int8"):
            passes.append(race_photo(shared / f"{model}.tflite", jpeg))
    return all(passes)
