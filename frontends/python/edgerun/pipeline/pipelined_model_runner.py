"""A model in segments, which run side by side on several sticks."""

from __future__ import annotations

import atexit
import threading
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._graph import tell
from ..interpreter import Interpreter

__all__ = ["PipelinedModelRunner"]

Item = TypeVar("Item")


class _Queue(Generic[Item]):
    """A queue that can be closed, and whose limit can change while it is in use. A limit of 0 is none."""

    def __init__(self) -> None:
        self.items: deque[Item] = deque()
        self.limit = 0
        self.is_closed = False
        self.changed = threading.Condition()

    def set_limit(self, limit: int) -> None:
        with self.changed:
            self.limit = limit
            self.changed.notify_all()

    def close(self, drops_items: bool = False) -> None:
        with self.changed:
            self.is_closed = True
            if drops_items:
                self.items.clear()
            self.changed.notify_all()

    def put(self, item: Item) -> bool:
        """Waits for room. The result is false if the queue is closed."""
        with self.changed:
            self.changed.wait_for(lambda: self.is_closed or not 0 < self.limit <= len(self.items))
            if not self.is_closed:
                self.items.append(item)
                self.changed.notify_all()
            return not self.is_closed

    def take(self, waits: bool) -> Item | None:
        with self.changed:
            self.changed.wait_for(lambda: self.items or self.is_closed or not waits)
            self.changed.notify_all()
            return self.items.popleft() if self.items else None


class _Pump:
    """The thread that moves frames from one queue, through the pipeline, to another."""

    def __init__(self, pipeline: _native.Pipeline) -> None:
        self.frames: _Queue[list[bytes]] = _Queue()
        self.answers: _Queue[tuple[list[bytearray], str | None] | RuntimeError] = _Queue()
        self.thread = threading.Thread(target=self.work, args=(pipeline,), name="edgerun pipeline", daemon=True)
        self.thread.start()
        # Python must not end while the thread is in native code.
        atexit.register(self.stop_and_wait)

    def work(self, pipeline: _native.Pipeline) -> None:
        try:
            while True:
                frame = None if pipeline.is_full() else self.frames.take(waits=not pipeline.pending())
                if frame is not None:
                    pipeline.submit(frame)
                elif pipeline.pending():
                    self.pass_on_answer(pipeline)
                else:
                    return
        finally:
            self.answers.close()
            atexit.unregister(self.stop_and_wait)

    def pass_on_answer(self, pipeline: _native.Pipeline) -> None:
        try:
            self.answers.put(pipeline.receive())
        except RuntimeError as error:
            self.answers.put(error)

    def stop(self) -> None:
        self.frames.close(drops_items=True)
        self.answers.close(drops_items=True)

    def stop_and_wait(self) -> None:
        self.stop()
        self.thread.join()


class PipelinedModelRunner:
    """Runs one segment on the device of each interpreter, whose tensors must be allocated.

    Tensors pass between the segments by name. One thread may `push` while another calls `pop`.
    """

    def __init__(self, interpreters: Sequence[Interpreter]) -> None:
        if not interpreters:
            raise ValueError("At least one interpreter expected")
        self._interpreters = interpreters
        self._inputs = {details["name"]: details for details in interpreters[0].get_input_details()}
        self._outputs = {details["name"]: details for details in interpreters[-1].get_output_details()}
        known = set(self._inputs)
        for position, interpreter in enumerate(interpreters):
            missing = {details["name"] for details in interpreter.get_input_details()} - known
            if missing:
                raise ValueError(f"Interpreter {position} can not get its input tensors: none gives {sorted(missing)}")
            known.update(details["name"] for details in interpreter.get_output_details())
        pipeline = _native.Pipeline([interpreter._main.native for interpreter in interpreters])
        self._input_order = pipeline.input_names()
        self._output_order = pipeline.output_names()
        self._notice: str | None = None
        self._pump = _Pump(pipeline)
        weakref.finalize(self, self._pump.stop)

    def interpreters(self) -> Sequence[Interpreter]:
        """The interpreters that it was made from."""
        return self._interpreters

    def set_input_queue_size(self, size: int) -> None:
        """Has `push` wait while so many frames are waiting. There is no limit at first."""
        self._pump.frames.set_limit(size)

    def set_output_queue_size(self, size: int) -> None:
        """Has the pipeline wait while so many results are waiting for `pop`. There is no limit at first."""
        self._pump.answers.set_limit(size)

    def push(self, input_tensors: Mapping[str, NDArray[Any]]) -> None:
        """Queues a copy of one frame, with an array for each input by name. An empty dictionary ends the stream."""
        if self._pump.frames.is_closed:
            raise RuntimeError("Pipeline was turned off before.")
        if not input_tensors:
            self._pump.frames.close()
            return
        if len(input_tensors) != len(self._inputs):
            raise ValueError(f"Expected input of length {len(self._inputs)}, but got {len(input_tensors)}")
        for name, array in input_tensors.items():
            dtype = self._inputs[name]["dtype"]
            shape = self._inputs[name]["shape"]
            if not isinstance(array, np.ndarray) or array.dtype != dtype:
                raise ValueError(f"Input should be a list of numpy array of type {dtype}")
            if array.size != shape.prod():
                raise ValueError(f"input {name!r} has the shape {shape.tolist()}, and got {list(array.shape)}")
        if not self._pump.frames.put([input_tensors[name].tobytes() for name in self._input_order]):
            raise RuntimeError("Pipeline was turned off before.")

    def pop(self) -> dict[str, NDArray[Any]] | None:
        """Waits for the last segment's outputs for the oldest frame. After the end of the stream it returns None."""
        answer = self._pump.answers.take(waits=True)
        if answer is None:
            return None
        if isinstance(answer, RuntimeError):
            raise answer
        contents, notice = answer
        if notice != self._notice:
            self._notice = notice
            tell(notice)
        by_name = dict(zip(self._output_order, contents))
        return {
            name: np.frombuffer(by_name[name], details["dtype"]).reshape(details["shape"])
            for name, details in self._outputs.items()
        }
