"""From photos, frames and sound to answers."""

import io
import json
import subprocess
import sys
import time
import wave

import numpy as np
import pytest
from PIL import Image

from edgerun import BadFrameWarning, GuessWarning, Predictor


def command(*arguments):
    launcher = "import sys; from edgerun._command import main; sys.exit(main())"
    return json.loads(subprocess.check_output([sys.executable, "-c", launcher, *map(str, arguments), "--json"]))


def samples_of(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16)


def test_a_prediction_is_one_of_the_commands_results(sample):
    model, photo = sample / "model.tflite", sample / "cat.jpg"
    (expected,) = command(model, photo, "--top", "3")["results"]
    assert Predictor(model, top=3).predict(photo).to_dict() | {"invoke_us": 0} == expected | {"invoke_us": 0}


def test_every_form_of_a_photo_gives_the_same(sample, tmp_path):
    image = Image.open(sample / "cat.jpg").convert("RGB")
    image.save(tmp_path / "cat.png")
    rgb, predictor = np.asarray(image), Predictor(sample / "model.tflite")
    expected = predictor.predict(tmp_path / "cat.png").classes
    assert expected[0].label == "cat"
    for given in ((tmp_path / "cat.png").read_bytes(), image, rgb, np.asarray(image.convert("RGBA"))):
        assert predictor.predict(given).classes == expected
    assert predictor.predict(rgb[..., ::-1], layout="bgr").classes == expected
    assert (predictor.predict(np.load(sample / "input.npy")).outputs[0] == np.load(sample / "expected.npy")).all()


def test_labels_and_classes_can_be_given(sample):
    predictor = Predictor(sample / "model.tflite", labels=dict(enumerate("abcdefgh")), classes=["C", 1])
    assert [found.label for found in predictor.predict(sample / "cat.jpg").classes] == ["b", "c"]
    with pytest.raises(ValueError, match='no class "dog"'):
        Predictor(sample / "model.tflite", classes="dog")


def test_a_prediction_draws_itself(sample, tmp_path):
    pixels = np.zeros((90, 120, 3), np.uint8)
    prediction = Predictor(sample / "model.tflite").predict(pixels)
    shown = np.asarray(Image.open(io.BytesIO(prediction._repr_png_())))
    assert shown.shape == pixels.shape and shown.any() and not pixels.any()
    prediction.draw(tmp_path / "drawn.jpg")
    assert Image.open(tmp_path / "drawn.jpg").format == "JPEG"


def test_bad_inputs_raise_what_python_programs_expect(sample):
    predictor = Predictor(sample / "model.tflite")
    for given, error in [("absent.jpg", FileNotFoundError), (b"text", ValueError), (None, TypeError)]:
        with pytest.raises(error):
            predictor.predict(given)
    with pytest.raises(ValueError, match="height, width"):
        predictor.predict(np.zeros((3, 64, 64), np.uint8))


def test_a_stream_keeps_its_order_and_outlasts_a_bad_frame(sample):
    predictor, reused = Predictor(sample / "model.tflite", threads=3), np.zeros((80, 80, 3), np.uint8)

    def frames():
        for level in range(0, 240, 6):
            reused[...] = level
            yield b"\xff\xd8\xff\xe0\0 cut short" if level == 60 else reused
        raise KeyError("the camera is gone")

    found = []
    with pytest.warns(BadFrameWarning), pytest.raises(KeyError):
        found.extend(predictor.stream(frames()))
    assert [prediction.frame for prediction in found] == [*range(10), *range(11, 40)]
    for prediction in found:
        assert prediction.classes == predictor.predict(np.full_like(reused, 6 * prediction.frame)).classes


def test_masks_cover_the_cars(corpus):
    predictor = Predictor(corpus / "../zoo/yolofluttera-yolo11n_seg_int8.tflite", classes=["car"])
    cars = predictor.predict(corpus / "_media/street.bmp").detections
    assert cars and {car.label for car in cars} == {"car"}
    for car in cars:
        rows, columns = np.nonzero(car.mask.to_array())
        assert car.box.x_min - 1 <= columns.min() and columns.max() <= car.box.x_max + 1
        assert len(rows) > 0.4 * (car.box.x_max - car.box.x_min) * (car.box.y_max - car.box.y_min)


def test_a_selfie_has_a_class_for_each_pixel(corpus):
    prediction = Predictor(corpus / "../zoo/mediapipe-selfie_segmentation.tflite").predict(
        corpus / "_media/grace_hopper.bmp"
    )
    assert prediction.segments[0].label == "selfie"
    assert (prediction.class_map.shape, prediction.class_map[200, 260], prediction.class_map[10, 500]) == (
        (600, 512),
        1,
        0,
    )


def test_a_wake_word_is_heard_once_in_a_file_and_in_chunks(corpus):
    with pytest.warns(GuessWarning, match="no manifest"):
        predictor = Predictor(corpus / "mww_okay_nabu_i8/model.tflite")
    word, speech = (samples_of(corpus / f"_media/{name}.wav") for name in ("okay_nabu", "speech"))
    assert [len(predictor.predict(sound).wake_words) for sound in (word, speech, word)] == [1, 0, 1]
    stereo = np.concatenate([speech, word, speech, word]).repeat(3)[:, None].repeat(2, axis=1)
    heard = [found for found in predictor.stream(np.array_split(stereo, 500), sample_rate=48_000) if found.wake_words]
    assert len(heard) == 2 and heard[0].time > len(speech) / 16_000


def test_a_long_sound_gives_the_mean_of_its_windows(corpus):
    predictor = Predictor(corpus / "yamnet_i8/model.tflite", top=521)
    sound = corpus / "_media/speech.wav"
    best = predictor.predict(sound).classes[0]
    scores = [
        found.score for window in predictor.stream(sound) for found in window.classes if found.index == best.index
    ]
    seconds = [window.to_dict()["end_s"] - window.time for window in predictor.stream(sound)]
    assert len(scores) > 1 and (best.index, best.score) == (0, pytest.approx(np.average(scores, weights=seconds)))
    samples = samples_of(sound)
    one_window, a_sample_more = (predictor.predict(samples[:length]).classes[0].score for length in (15_600, 15_601))
    assert a_sample_more == pytest.approx(one_window, abs=1e-3)


def test_a_slow_source_gets_each_answer_before_its_next_frame(sample):
    found, answered_before = [], []

    def camera():
        for _ in range(3):
            answered_before.append(len(found))
            time.sleep(0.5)
            yield np.zeros((8, 8, 3), np.uint8)

    for prediction in Predictor(sample / "model.tflite", threads=2).stream(camera()):
        found.append(prediction)
    assert answered_before == [0, 1, 2]


def test_sixteen_bit_grey_is_scaled(sample):
    grey = Image.open(sample / "cat.jpg").convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    predictor = Predictor(sample / "model.tflite")
    assert predictor.predict(deep).classes == predictor.predict(grey).classes


@pytest.mark.filterwarnings("ignore::edgerun.GuessWarning")
def test_what_would_silently_hear_nothing_is_refused(corpus):
    model = corpus / "mww_okay_nabu_i8/model.tflite"
    for setting in ({"hop": 0.01}, {"top": 0}, {"threshold": float("nan")}, {"iou": -1}):
        with pytest.raises(ValueError, match=next(iter(setting))):
            Predictor(model, **setting)
    word = samples_of(corpus / "_media/okay_nabu.wav")
    with pytest.raises(ValueError, match="from -1 to 1"):
        Predictor(model).predict(word.astype(np.float32))
    with pytest.raises(ValueError, match="frombuffer"):
        list(Predictor(model).stream([word.tobytes()], format="samples"))
    assert Predictor(model).predict(word).time == pytest.approx(1.44)
