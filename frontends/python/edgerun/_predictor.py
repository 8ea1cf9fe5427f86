"""From a photo or a sound to its answer, in one call."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Union

import numpy as np

from . import _native
from ._graph import tell
from ._prediction import Prediction
from ._sources import Picture, Sorter

PathLike = Union[str, "os.PathLike[str]"]


class GuessWarning(UserWarning):
    """A predictor has had to guess something about a model or an input, or has left something out."""


class BadFrameWarning(UserWarning):
    """A frame of a stream cannot be decoded, and gets no prediction."""


def _check_selection(top: int | None, threshold: float | None, iou: float | None) -> None:
    if top is not None and top < 1:
        raise ValueError(f"top must be 1 or more, and is {top}")
    if threshold is not None and not np.isfinite(threshold):
        raise ValueError(f"threshold must be a number, and is {threshold}")
    if iou is not None and not 0 <= iou <= 1:
        raise ValueError(f"iou must be from 0 to 1, and is {iou}")


class Predictor:
    """A model with its task: it converts an input, runs, and decodes the outputs, as the `edgerun` command does.

    `model` is a path or the file's bytes. `labels` is a file, a list of names, or a dictionary from indices to names.
    `device` is a name as `devices()` lists them, or several with commas; without it, EDGERUN_DEVICE decides. The other
    arguments are the command's options of those names. `model_sample_rate` is its `--sample-rate`.
    """

    def __init__(
        self,
        model: PathLike | bytes,
        labels: PathLike | Sequence[str] | Mapping[int, str] | None = None,
        device: str | None = None,
        *,
        task: str | None = None,
        top: int | None = None,
        threshold: float | None = None,
        classes: Iterable[str | int] | None = None,
        iou: float | None = None,
        anchors: PathLike | None = None,
        manifest: PathLike | None = None,
        fit: str | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        model_sample_rate: int | None = None,
        hop: float | None = None,
        threads: int | None = None,
        cpu_model: PathLike | None = None,
    ) -> None:
        _check_selection(top, threshold, iou)
        if isinstance(labels, Mapping):
            labels = [labels.get(index, "") for index in range(max(labels, default=-1) + 1)]
        is_label_file = isinstance(labels, (str, os.PathLike))
        if isinstance(classes, str):
            classes = classes.split(",")
        settings = {
            "devices": device.split(",") if device else [],
            "threads": threads,
            "twin": _native.Model.open(cpu_model) if cpu_model else None,
            "task": task,
            "label_file": labels if is_label_file else None,
            "label_names": None if is_label_file else labels,
            "anchors": anchors,
            "manifest": manifest,
            "classes": None if classes is None else [str(name) for name in classes],
            "top": top,
            "threshold": threshold,
            "iou": iou,
            "fit": fit,
            "mean": None if mean is None else np.ravel(mean).tolist(),
            "std": None if std is None else np.ravel(std).tolist(),
            "model_sample_rate": model_sample_rate,
            "hop": hop,
        }
        loaded = _native.Model.from_bytes(model) if isinstance(model, bytes) else _native.Model.open(model)
        self._native = _native.Predictor(loaded, settings)
        self._fallback: str | None = None
        self._told: set[str] = set()
        self._warn_once(self._native.doubts, stacklevel=3)

    @property
    def task(self) -> str | None:
        """The task, such as "yolo". Without one, a prediction has only its `outputs`."""
        return self._native.task

    def predict(self, x: Any, *, layout: str = "rgb", sample_rate: int | None = None) -> Prediction:
        """The answer for a path, the bytes of a file, a Pillow image, an array of pixels or samples, or a tensor.

        Pixels are uint8, as height x width x channels. Their `layout` is "rgb", or "bgr" for OpenCV's, or a camera's,
        such as "nv12". Samples are int16, int32 or floats from -1 to 1, and have the model's rate unless `sample_rate`
        says otherwise. A sound that is longer than the model's window gives each class's mean score.
        """
        given = Sorter(self._native, layout, sample_rate)(x)
        return self._prediction(self._native.predict(given), given if isinstance(given, Picture) else None)

    def stream(
        self, frames: Any, *, layout: str = "rgb", sample_rate: int | None = None, format: str | None = None
    ) -> Iterator[Prediction]:
        """A prediction for each of `frames`, in their order, while it keeps every core or stick busy.

        Each is anything that `predict` takes. A video, a sound or a table gives a prediction for each of its frames,
        windows or rows, and can also be given by itself. Arrays of samples that follow each other are one sound.
        `format` says what a file without a header holds, as the command's `--stream` does. A frame that cannot be
        decoded is passed over, with a BadFrameWarning.
        """
        is_one_array = isinstance(frames, np.ndarray) and frames.ndim <= (2 if self._native.takes_sound else 3)
        if is_one_array or isinstance(frames, (str, os.PathLike, bytes)):
            frames = [frames]
        predictions = self._native.stream(map(Sorter(self._native, layout, sample_rate, format), frames))
        bad_frames = 0
        while True:
            try:
                native = predictions.next()
            except _native.BadFrame as error:
                # Python shows the same warning only once.
                bad_frames += 1
                warnings.warn(f"{error} (bad frames so far: {bad_frames})", BadFrameWarning, stacklevel=2)
                continue
            if native is None:
                return
            yield self._prediction(native, None)

    def _prediction(self, native: _native.Prediction, picture: Picture | None) -> Prediction:
        self._warn_once(native.warnings(), stacklevel=4)
        if native.fallback() != self._fallback:
            self._fallback = native.fallback()
            tell(self._fallback)
        return Prediction(native, picture)

    def _warn_once(self, doubts: list[str], stacklevel: int) -> None:
        for doubt in doubts:
            if doubt not in self._told:
                self._told.add(doubt)
                warnings.warn(doubt, GuessWarning, stacklevel=stacklevel)
