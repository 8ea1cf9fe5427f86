"""pycoral's pipeline, with segments on the CPU."""

import threading

import numpy as np
import pytest

from edgerun import Interpreter
from edgerun.pipeline.pipelined_model_runner import PipelinedModelRunner


def ready(path):
    interpreter = Interpreter(path)
    interpreter.allocate_tensors()
    return interpreter


def test_answers_come_in_order_and_then_end(sample):
    interpreter = ready(sample / "model.tflite")
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    frames = [np.full([64, 64, 3], level, np.int8) for level in range(-120, 120, 12)]
    runner = PipelinedModelRunner([interpreter])
    runner.set_input_queue_size(1)
    runner.set_output_queue_size(1)
    producer = threading.Thread(target=lambda: [runner.push(f) for f in [*({source["name"]: f} for f in frames), {}]])
    producer.start()
    answers = [answer[result["name"]] for answer in iter(runner.pop, None)]
    producer.join()
    assert len(answers) == len(frames) and len({answer.tobytes() for answer in answers}) > 1
    for frame, answer in zip(frames, answers):
        interpreter.set_tensor(source["index"], frame[None])
        interpreter.invoke()
        np.testing.assert_array_equal(answer, interpreter.get_tensor(result["index"]), strict=True)
    with pytest.raises(RuntimeError, match="turned off"):
        runner.push({source["name"]: frames[0]})


def test_segments_and_frames_that_do_not_fit_are_refused(sample, signatures):
    first = ready(sample / "model.tflite")
    with pytest.raises(ValueError, match="Interpreter 1 can not get its input"):
        PipelinedModelRunner([first, ready(signatures)])
    runner = PipelinedModelRunner([first])
    for frame in (np.zeros([64, 64, 3], np.uint8), np.zeros([64, 64], np.int8)):
        with pytest.raises(ValueError):
            runner.push({first.get_input_details()[0]["name"]: frame})
