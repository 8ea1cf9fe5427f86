"""Compares the micro front end with pymicro-features, bit for bit, on recordings and on long random signals.

Run it from test-support, as `python -m tools.microfrontend FEATURES MEDIA`. FEATURES is the built example `features`
of edgerun-microfrontend, and MEDIA a folder of WAV files. It also checks that pymicro-features still gives the goldens
of that crate's tests, and `--write-goldens` replaces them.
"""

import argparse
import subprocess
import sys
import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pymicro_features import MicroFrontend

GOLDENS = Path(__file__).resolve().parents[2] / "runtime/microfrontend/tests/goldens.bin"
GOLDEN_FRAMES = 12
SAMPLE_RATE = 16_000
CHANNELS = 40
WINDOW_SAMPLES = 480
# pymicro-features has no other step.
STEP_SAMPLES = 160
FEATURE_SCALE = 10 / 256
LOWEST = -32768
HIGHEST = 32767
RANDOM_SIGNALS = 20
BURSTS_IN_SIGNAL = 200

Sound = NDArray[np.int16]
Features = NDArray[np.uint16]


def expected_features(sound: Sound) -> Features:
    frontend = MicroFrontend()
    starts = range(0, len(sound) - STEP_SAMPLES + 1, STEP_SAMPLES)
    frames = [frontend.process_samples(sound[start : start + STEP_SAMPLES].tobytes()).features for start in starts]
    reals = np.array([frame for frame in frames if frame])
    return np.asarray(np.rint(reals / FEATURE_SCALE), "<u2")


def our_features(program: Path, sound: Sound) -> Features:
    done = subprocess.run([program, str(STEP_SAMPLES)], input=sound.tobytes(), stdout=subprocess.PIPE, check=True)
    return np.frombuffer(done.stdout, "<u2").reshape(-1, CHANNELS)


def square(half_periods: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.where(half_periods % 2 == 0, HIGHEST, LOWEST)


def golden_sounds() -> list[Sound]:
    """`SOUNDS` in the crate's tests/goldens.rs, which names them."""
    time = np.arange(WINDOW_SAMPLES + (GOLDEN_FRAMES - 1) * STEP_SAMPLES, dtype=np.int64)
    golden_ratio = np.uint32(0x9E3779B1)
    mixed = time.astype(np.uint32) * golden_ratio
    noise = (((mixed ^ (mixed >> 15)) * golden_ratio) >> 16).astype(np.int16)
    sounds = [
        np.zeros_like(time),
        noise,
        noise >> 13,
        noise >> (time // 160),
        square(time // 20),
        square(time // 2),
        np.full_like(time, LOWEST),
        np.where(time % 400 == 240, LOWEST, noise >> 10),
        time * time * 7,
        square(time * time // 4500) >> 4,
    ]
    return [np.asarray(sound).astype("<i2") for sound in sounds]


def recordings(folder: Path) -> Iterator[tuple[str, Sound]]:
    """The samples as they are stored: both sides get the same ones, so a file's rate does not matter."""
    paths = sorted(folder.glob("*.wav"))
    if not paths:
        sys.exit(f"there is no WAV file in {folder}")
    for path in paths:
        with wave.open(str(path)) as file:
            yield path.name, np.frombuffer(file.readframes(file.getnframes()), "<i2")


def random_burst(generator: np.random.Generator) -> Sound:
    """Up to a second of one kind of sound, at a level from below one step to far into clipping."""
    time = np.arange(generator.integers(1, SAMPLE_RATE))
    tone = np.sin(time * generator.uniform(0, np.pi))
    noise = generator.normal(size=len(time))
    kinds = [tone, np.sign(tone), noise, np.cumsum(noise) / 50, noise * (noise > 3), np.full(len(time), -1.0)]
    level = 2 ** generator.uniform(-2, 18)
    return np.asarray(np.clip(kinds[generator.integers(len(kinds))] * level, LOWEST, HIGHEST), "<i2")


def random_signals() -> Iterator[tuple[str, Sound]]:
    for seed in range(RANDOM_SIGNALS):
        generator = np.random.default_rng(seed)
        yield f"random signal {seed}", np.concatenate([random_burst(generator) for _ in range(BURSTS_IN_SIGNAL)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=Path)
    parser.add_argument("media", type=Path)
    parser.add_argument("--write-goldens", action="store_true")
    arguments = parser.parse_args()
    goldens = b"".join(expected_features(sound).tobytes() for sound in golden_sounds())
    if arguments.write_goldens:
        GOLDENS.write_bytes(goldens)
    if GOLDENS.read_bytes() != goldens:
        sys.exit(f"{GOLDENS} is not what pymicro-features gives")
    frames = 0
    for name, sound in [*recordings(arguments.media), *random_signals()]:
        expected = expected_features(sound)
        np.testing.assert_array_equal(our_features(arguments.features, sound), expected, name)
        frames += len(expected)
    print(f"all {frames} frames equal those of pymicro-features")


if __name__ == "__main__":
    main()
