use std::f32::consts::TAU;

use edgerun_tasks::{InputOptions, Origin};

use crate::{assert_refused, floats, read, reader, values};

/// 440 Hz at half the full scale. Format 1 is integers, and 3 floats.
pub fn wav(rate: u32, channels: u16, format: u16, bits: u16, seconds: f32) -> Vec<u8> {
    let sample = |at: u32| {
        let value = f64::from(0.5 * (TAU * 440.0 * (at as f32 / rate as f32)).sin());
        match (format, bits) {
            (3, 32) => (value as f32).to_le_bytes().to_vec(),
            (3, _) => value.to_le_bytes().to_vec(),
            (_, 8) => vec![(value * 128.0 + 128.5) as u8],
            _ => ((value * f64::from(i32::MAX)) as i32).to_le_bytes()[4 - usize::from(bits / 8)..].to_vec(),
        }
    };
    let data = Vec::from_iter((0..(seconds * rate as f32) as u32).flat_map(|at| sample(at).repeat(channels.into())));
    let (block, length) = (channels * bits / 8, data.len() as u32);
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let pair = |low: u16, high: u16| u32::from(low) | u32::from(high) << 16;
    let description = words(&[16, pair(format, channels), rate, rate * u32::from(block), pair(block, bits)]);
    [
        b"RIFF",
        &words(&[length + 48])[..],
        b"WAVEfmt ",
        &description,
        b"junk\x03\0\0\0odd\0data",
        &words(&[length]),
        &data,
    ]
    .concat()
}

#[test]
fn sound_at_any_rate_depth_and_channel_count_gives_the_same_samples() {
    let forms = [
        (16_000, 1, 1, 16),
        (8000, 1, 1, 8),
        (44_100, 2, 1, 16),
        (48_000, 6, 1, 24),
        (22_050, 1, 1, 32),
        (96_000, 2, 3, 32),
        (11_025, 1, 3, 64),
    ];
    for (rate, channels, format, bits) in forms {
        assert_is_the_tone(&wav(rate, channels, format, bits, 0.4), 0.005);
    }
}

#[track_caller]
fn assert_is_the_tone(file: &[u8], tolerance: f64) {
    let windows = read(file, &[floats("", &[1, 8000])]).unwrap();
    let heard = &windows[0][200..6200];
    // The resampler's delay is not a whole number of samples, so only the size and the pitch are compared.
    let level = (heard.iter().map(|sample| sample * sample).sum::<f64>() / 3000.0).sqrt();
    let cycles = heard.windows(2).filter(|pair| pair[0] < 0.1 && pair[1] >= 0.1).count();
    assert!((level - 0.5).abs() < tolerance && cycles.abs_diff(165) <= 1, "{level}, {cycles}");
    assert!(windows.len() == 1 && windows[0][6410..].iter().all(|&sample| sample == 0.0));
}

pub const FLAC: &[u8] = include_bytes!("../sounds/tone.flac");
pub const MP3: &[u8] = include_bytes!("../sounds/tone.mp3");
pub const OGG: &[u8] = include_bytes!("../sounds/tone.ogg");

#[test]
fn compressed_sound_is_decoded_and_must_be_whole() {
    let tensors = [floats("", &[8000])];
    for file in [FLAC, MP3, OGG] {
        assert_is_the_tone(file, 0.03);
        assert_refused(read(&file[..file.len() / 2], &tensors), "the sound cannot be decoded");
    }
    for file in [MP3, OGG, &wav(16_000, 1, 1, 16, 0.1)] {
        assert_refused(read(file.repeat(2), &tensors), "several recordings");
    }
    let mut holed = FLAC.to_vec();
    holed[FLAC.len() - 1500..][..20].fill(0);
    assert_refused(read(holed, &tensors), "damaged");
}

#[test]
fn windows_are_the_same_whole_or_one_by_one_and_are_counted_without_resampling() {
    let tensors = [floats("", &[4000])];
    for (rate, hop, count) in [(44_100, None, 3), (8000, Some(0.125), 4), (768_000, Some(0.5), 2), (1000, Some(9.0), 1)]
    {
        let file = wav(rate, 2, 1, 16, 0.6);
        let mut options = InputOptions::default();
        options.hop_seconds = hop;
        let reader = reader(&tensors, options);
        let open = || reader.open(&file[..], 0).unwrap();
        let one_by_one = Vec::from_iter(open().flat_map(|window| values(&window.unwrap(), &tensors)));
        assert_eq!([one_by_one.len(), open().check().unwrap()], [count; 2], "{rate}");
        assert!(one_by_one == values(&reader.read(&file[..], 0).unwrap(), &tensors), "{rate}");
    }
}

#[test]
fn long_sound_is_cut_into_the_same_windows_as_a_stream() {
    let (tensors, file) = ([floats("", &[4000])], wav(16_000, 1, 1, 16, 0.6));
    for (hop, count) in [(None, 3), (Some(0.125), 4), (Some(0.5), 2), (Some(9.0), 1)] {
        let mut options = InputOptions::default();
        options.hop_seconds = hop;
        let reader = reader(&tensors, options);
        let whole = values(&reader.read(&file[..], 0).unwrap(), &tensors);
        let streamed = Vec::from_iter(reader.stream(&file[56..], None).unwrap().map(Result::unwrap));
        assert_eq!(
            (whole.len(), Vec::from_iter(streamed.iter().flat_map(|input| values(input, &tensors)))),
            (count, whole)
        );
        let last_start = (count - 1) as f64 * hop.unwrap_or(0.25);
        assert!(matches!(streamed[count - 1].origin, Origin::Sound { start, .. } if start == last_start));
    }
}

#[test]
fn sound_that_cannot_be_used_is_refused_by_cause() {
    let (file, tensors) = (wav(16_000, 1, 1, 16, 0.1), [floats("", &[8000])]);
    assert_refused(read(&file, &[floats("", &[1, 49, 40])]), "does not look like samples");
    assert_refused(read(&file[..2000], &tensors), "cut short");
    assert_refused(read(wav(16_000, 1, 1, 16, 0.0), &tensors), "no samples");
    assert_refused(read(wav(0, 1, 1, 16, 0.1), &tensors), "cannot be decoded");
    assert_refused(read(b"RF64\0\0\0\0WAVE", &tensors), "RF64 format; convert it to WAV");
    for (at, byte) in (4..56).flat_map(|at| [0, 1, 0x80, 0xff].map(|byte| (at, byte))) {
        let mut damaged = file.clone();
        damaged[at] = byte;
        match read(damaged, &tensors) {
            Ok(windows) => assert_eq!(windows[0].len(), 8000),
            Err(message) => assert!(message.contains("sound"), "{message}"),
        }
    }
    assert_refused(read(wav(16_000, 32, 1, 16, 0.1), &tensors), "more than 31 channels");
    assert_refused(read(wav(16_000, 33, 1, 16, 0.1), &tensors), "more than 31 channels");
    let mut understated = file.clone();
    understated[52..56].copy_from_slice(&320_u32.to_le_bytes());
    assert_refused(read(understated, &tensors), "its header states 0.01 s, but more samples follow");
    assert_eq!(read([&file[..], b"LIST\0\x04\0\0", &[7; 1024]].concat(), &tensors), read(&file, &tensors));
    // As a pipe and an interrupted recorder leave the lengths.
    for byte in [0xff, 0] {
        let mut unfinished = file.clone();
        [4, 52].into_iter().for_each(|at| unfinished[at..][..4].fill(byte));
        assert_eq!(read(unfinished, &tensors), read(&file, &tensors));
    }
}
