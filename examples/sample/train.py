#!/usr/bin/env python3
"""Train the sample classifier, convert it to int8, and write it with a photo and a golden output.

Each class is one photograph that scikit-image ships. The network learns from patches of the left part of each, and
is scored on patches of the right part. The files are written beside this script.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray
from PIL import Image
from skimage import data
from tflite_metadata import with_metadata

FOLDER = Path(__file__).parent
SEED = 1
PHOTOS = {
    "brick": data.brick,
    "cat": data.cat,
    "coins": data.coins,
    "galaxies": data.hubble_deep_field,
    "grass": data.grass,
    "gravel": data.gravel,
    "handwriting": data.text,
    "tissue": data.immunohistochemistry,
}
TRAINING_SHARE_OF_WIDTH = 0.58
INPUT_SIDE = 64
PATCH_SIDES = (80, 160)
MEAN = STD = 127.5
TRAINING_PATCHES, HELD_OUT_PATCHES, CALIBRATION_PATCHES = 6400, 1600, 256
EPOCHS, BATCH = 10, 32
SAMPLE_CLASS, SAMPLE_BOX = "cat", (0, 70, 160, 230)  # within the held-out part

Floats = NDArray[np.float32]
Classes = NDArray[np.int64]


def split(photo: Image.Image) -> tuple[Image.Image, Image.Image]:
    """The training part and the held-out part, which share no pixel."""
    border = int(photo.width * TRAINING_SHARE_OF_WIDTH)
    return photo.crop((0, 0, border, photo.height)), photo.crop((border, 0, photo.width, photo.height))


def normalized(photo: Image.Image) -> Floats:
    pixels = np.asarray(photo.resize((INPUT_SIDE, INPUT_SIDE), Image.Resampling.BILINEAR))
    return np.asarray((pixels - MEAN) / STD, np.float32)


def patches(photos: list[Image.Image], count: int, rng: np.random.Generator) -> tuple[Floats, Classes]:
    """Squares of random size and place, equally many from each photo."""
    classes = np.arange(count, dtype=np.int64) % len(photos)
    images = []
    for photo in (photos[index] for index in classes):
        side = int(rng.integers(*PATCH_SIDES, endpoint=True))
        left, top = (int(rng.integers(extent - side, endpoint=True)) for extent in photo.size)
        images.append(normalized(photo.crop((left, top, left + side, top + side))))
    return np.stack(images), classes


def augmented(images: Floats, rng: np.random.Generator) -> Floats:
    """Mirrors and relights the patches, so that brightness alone does not give a class away."""
    per_image = (len(images), 1, 1, 1)
    mirrored = np.where(rng.random(per_image) < 0.5, images[:, :, ::-1], images)
    contrast = rng.uniform(0.7, 1.3, per_image).astype(np.float32)
    brightness = rng.uniform(-0.25, 0.25, per_image).astype(np.float32)
    return np.asarray(np.clip(mirrored * contrast + brightness, -1, 1), np.float32)


def network() -> keras.Model:
    """A small MobileNet-like network, with one of each common operator."""
    layers = keras.layers

    def activated(x: keras.KerasTensor) -> keras.KerasTensor:
        return layers.ReLU(6.0)(layers.BatchNormalization(momentum=0.9)(x))

    def separable(x: keras.KerasTensor, channels: int, stride: int) -> keras.KerasTensor:
        x = activated(layers.DepthwiseConv2D(3, stride, "same", use_bias=False)(x))
        return activated(layers.Conv2D(channels, 1, use_bias=False)(x))

    image = keras.Input((INPUT_SIDE, INPUT_SIDE, 3), name="image")
    x = activated(layers.Conv2D(16, 3, 2, "same", use_bias=False)(image))
    x = separable(x, 32, 2)
    x = layers.MaxPooling2D()(x)
    x = separable(x, 64, 1)
    x = layers.Add()([x, separable(x, 64, 1)])
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(image, layers.Dense(len(PHOTOS), activation="softmax")(x))


def trained(images: Floats, classes: Classes) -> keras.Model:
    model = network()
    schedule = keras.optimizers.schedules.CosineDecay(5e-3, EPOCHS * len(images) // BATCH)
    # Smoothing keeps the softmax off its limits, where a golden output would hide errors.
    model.compile(keras.optimizers.Adam(schedule), keras.losses.CategoricalCrossentropy(label_smoothing=0.15))
    model.fit(images, keras.utils.to_categorical(classes), batch_size=BATCH, epochs=EPOCHS, verbose=2)
    return model


def converted(model: keras.Model, calibration: Floats) -> bytes:
    image = keras.Input(batch_shape=(1, INPUT_SIDE, INPUT_SIDE, 3), name="image")
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(image, model(image)))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([patch[np.newaxis]] for patch in calibration)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return with_metadata(converter.convert(), "edgerun sample", list(PHOTOS), MEAN, STD)


def invoke(interpreter: Interpreter, image: Floats) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    """The quantized input, and the output for it."""
    (source,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = source["quantization"]
    quantized = np.clip(np.round(image[np.newaxis] / scale) + zero_point, -128, 127).astype(np.int8)
    interpreter.set_tensor(source["index"], quantized)
    interpreter.invoke()
    return quantized, interpreter.get_tensor(scores["index"])


def main() -> None:
    keras.utils.set_random_seed(SEED)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.experimental.enable_op_determinism()
    rng = np.random.default_rng(SEED)

    parts = {label: split(Image.fromarray(load()).convert("RGB")) for label, load in PHOTOS.items()}
    images, classes = patches([training for training, _ in parts.values()], TRAINING_PATCHES, rng)
    images = augmented(images, rng)
    model = converted(trained(images, classes), images[:CALIBRATION_PATCHES])
    (FOLDER / "model.tflite").write_bytes(model)

    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    images, classes = patches([held_out for _, held_out in parts.values()], HELD_OUT_PATCHES, rng)
    correct = np.array([invoke(interpreter, image)[1].argmax() for image in images]) == classes
    print(f"{len(model)} bytes; {correct.sum()} of {len(correct)} held-out patches right ({correct.mean():.1%})")
    for index, label in enumerate(PHOTOS):
        print(f"  {label}: {correct[classes == index].mean():.1%}")

    photo = FOLDER / f"{SAMPLE_CLASS}.jpg"
    parts[SAMPLE_CLASS][1].crop(SAMPLE_BOX).save(photo, quality=90)
    quantized, scores = invoke(interpreter, normalized(Image.open(photo)))
    np.save(FOLDER / "input.npy", quantized)
    np.save(FOLDER / "expected.npy", scores)
    print(f"{photo.name}: {dict(zip(PHOTOS, scores[0].tolist(), strict=True))}")


if __name__ == "__main__":
    main()
