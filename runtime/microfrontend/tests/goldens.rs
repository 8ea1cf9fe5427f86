//! Compares with features that `pymicro-features` made. `test-support/tools/microfrontend.py` makes the same sounds.

use edgerun_microfrontend::{CHANNELS, Frontend, WINDOW_SAMPLES, to_int8, to_real};

const STEP_SAMPLES: usize = 160;
const FRAMES: usize = 12;
const SAMPLES: usize = WINDOW_SAMPLES + (FRAMES - 1) * STEP_SAMPLES;

type Features = [u16; CHANNELS];
/// The sample at a time.
type Sound = fn(u32) -> i16;

/// For each of `SOUNDS`, its frames of little-endian features.
const GOLDENS: &[u8] = include_bytes!("goldens.bin");
const SOUNDS: [(&str, Sound); 10] = [
    ("silence", |_| 0),
    ("full-scale noise", noise),
    ("quiet noise", |time| noise(time) >> 13),
    ("noise that fades", |time| noise(time) >> (time / 160)),
    ("slow square wave", |time| square(time / 20)),
    ("square wave that overflows the FFT", |time| square(time / 2)),
    ("the lowest sample", |_| i16::MIN),
    ("clicks of the lowest sample", |time| if time % 400 == 240 { i16::MIN } else { noise(time) >> 10 }),
    ("sweep of a sawtooth", |time| (time * time * 7) as i16),
    ("sweep of a square wave", |time| square(time * time / 4500) >> 4),
];

/// The top half of a multiplicative hash.
fn noise(time: u32) -> i16 {
    const GOLDEN_RATIO: u32 = 0x9E37_79B1;
    let mixed = time.wrapping_mul(GOLDEN_RATIO);
    ((mixed ^ (mixed >> 15)).wrapping_mul(GOLDEN_RATIO) >> 16) as i16
}

fn square(half_periods: u32) -> i16 {
    if half_periods.is_multiple_of(2) { i16::MAX } else { i16::MIN }
}

fn cases() -> impl Iterator<Item = (&'static str, Vec<i16>, Vec<Features>)> {
    let values = Vec::from_iter(GOLDENS.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)));
    assert_eq!(values.len(), SOUNDS.len() * FRAMES * CHANNELS);
    SOUNDS.into_iter().enumerate().map(move |(position, (name, sound))| {
        let expected = values.as_chunks().0[position * FRAMES..][..FRAMES].to_vec();
        (name, (0..SAMPLES as u32).map(sound).collect(), expected)
    })
}

fn listen(frontend: &mut Frontend, sound: &[i16], chunk_samples: usize) -> Vec<Features> {
    let mut frames = Vec::new();
    for mut chunk in sound.chunks(chunk_samples) {
        frames.extend(std::iter::from_fn(|| frontend.push(&mut chunk)));
        assert!(chunk.is_empty());
    }
    frames
}

#[test]
fn features_equal_the_goldens_however_the_sound_is_cut() {
    for (name, sound, expected) in cases() {
        for chunk_samples in [1, 7, 159, 160, 161, 479, 481, SAMPLES] {
            let mut frontend = Frontend::new(STEP_SAMPLES).unwrap();
            assert_eq!(listen(&mut frontend, &sound, chunk_samples), expected, "{name} in chunks of {chunk_samples}");
        }
    }
}

#[test]
fn a_reset_forgets_the_samples_and_the_noise() {
    let mut frontend = Frontend::new(STEP_SAMPLES).unwrap();
    for (name, sound, expected) in cases() {
        frontend.reset();
        assert_eq!(listen(&mut frontend, &sound, SAMPLES), expected, "{name}");
    }
}

#[test]
fn each_step_after_the_first_window_gives_features() {
    for step_samples in [1, 160, 320, WINDOW_SAMPLES] {
        let mut frontend = Frontend::new(step_samples).unwrap();
        assert_eq!(frontend.push(&mut &[1; WINDOW_SAMPLES - 1][..]), None);
        assert_eq!(frontend.missing_samples(), 1);
        let mut samples = &[1; 3][..];
        assert!(frontend.push(&mut samples).is_some());
        assert_eq!(samples.len(), 2);
        assert_eq!(frontend.missing_samples(), step_samples);
    }
    assert!(Frontend::new(0).is_none());
    assert!(Frontend::new(WINDOW_SAMPLES + 1).is_none());
}

#[test]
fn features_are_scaled_for_models() {
    assert_eq!([0, 1, 2, 333, 662, 663, 666, u16::MAX].map(to_int8), [-128, -128, -127, 0, 126, 127, 127, 127]);
    assert_eq!([0, 1, 640].map(to_real), [0.0, 0.039_062_5, 25.0]);
}
