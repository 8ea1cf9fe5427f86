use std::io::{self, Cursor, Read};

use edgerun_session::{TensorInfo, TensorType};
use edgerun_tasks::{InputOptions, Inputs, StreamFormat};
use image::{ImageFormat, RgbImage};

use crate::arrays::array;
use crate::sound::{FLAC, MP3, OGG, wav};
use crate::{assert_refused, floats, read, reader, values};

/// Gives its bytes a few at a time. At their end it fails if it `stays_open`, where a real pipe would wait.
struct Pipe<'a> {
    bytes: &'a [u8],
    step: usize,
    stays_open: bool,
}

impl Read for Pipe<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.is_empty() && self.stays_open {
            return Err(io::Error::other("it would wait here"));
        }
        let length = buffer.len().min(self.step);
        self.bytes.read(&mut buffer[..length])
    }
}

fn open<'a>(pipe: Pipe<'a>, tensors: &[TensorInfo], format: Option<StreamFormat>) -> Result<Inputs<'a>, String> {
    reader(tensors, InputOptions::default()).open_pipe(pipe, format).map_err(|error| error.to_string())
}

fn piped(bytes: &[u8], step: usize, tensors: &[TensorInfo]) -> Result<Vec<Vec<f64>>, String> {
    let parts = open(Pipe { bytes, step, stays_open: false }, tensors, None)?;
    let parts = parts.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    Ok(parts.iter().flat_map(|part| values(part, tensors)).collect())
}

/// How many parts are given before any byte behind `bytes` is waited for.
fn parts_before_waiting(bytes: &[u8], tensors: &[TensorInfo], format: Option<StreamFormat>) -> usize {
    let parts = open(Pipe { bytes, step: usize::MAX, stays_open: true }, tensors, format);
    parts.map_or(0, |parts| parts.take_while(Result::is_ok).count())
}

fn picture_tensor() -> [TensorInfo; 1] {
    [TensorInfo::new("", TensorType::Uint8, &[1, 4, 4, 3], None)]
}

fn picture(side: u32, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    RgbImage::from_pixel(side, side, [200, 100, 50].into()).write_to(&mut file, format).unwrap();
    file.into_inner()
}

#[test]
fn a_pipe_gives_what_the_file_gives_however_it_is_cut() {
    let wide = format!("{}\n", ["-3.050000000000000000e+01"; 640].join(",")).repeat(2);
    let utf16 = Vec::from_iter("\u{feff}温度\tb\tc\r\n1\t2\t3\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    let cases: [(&[u8], &[usize]); 17] = [
        (b"temperature,humidity,wind\n1,2,3\n4,5,6\n", &[3]),
        (b"T \xb0C;Gr\xf6\xdfe;c\r\n1,5;2;3\r\n", &[3]),
        ("температура,b,c\n1,2,3\n".as_bytes(), &[3]),
        (b"BMI,P5,ID3\n1.5,2,3\n4,5,inf\n", &[3]),
        (b"a,b,c\nNA,NA,NA\nNA,NA,NA\n", &[3]),
        (b"1,2,3", &[3]),
        (b"P5\n1\n2\n", &[1]),
        (b"12.5", &[1]),
        (&utf16, &[3]),
        (wide.as_bytes(), &[640]),
        (&array(&[2, 3], &[1.0; 6]), &[3]),
        (&wav(8000, 1, 1, 16, 0.3), &[4000]),
        (FLAC, &[4000]),
        (MP3, &[4000]),
        (OGG, &[4000]),
        (include_bytes!("../sounds/untagged.mp3"), &[4000]),
        (&picture(4, ImageFormat::Bmp), &[1, 4, 4, 3]),
    ];
    for (number, (file, shape)) in cases.into_iter().enumerate() {
        let tensors = [floats("", shape)];
        let by_name = read(file, &tensors);
        assert_eq!(by_name.is_err(), file.ends_with(b"NA\n"), "case {number}: {:?}", by_name.err());
        for step in [1, 2, 3, 12, 1000, usize::MAX] {
            assert!(piped(file, step, &tensors) == by_name, "case {number}, {step} bytes at a time");
        }
    }
}

#[test]
fn each_part_is_given_as_soon_as_its_bytes_are_there() {
    assert_eq!(parts_before_waiting(b"a,b,c\n7,8,9\n", &[floats("", &[3])], None), 1);
    assert_eq!(parts_before_waiting(b"7,8,9\r4,5,6\r", &[floats("", &[3])], None), 2);
    assert_eq!(parts_before_waiting(b"--- start ---\n7,8,9\n", &[floats("", &[3])], None), 1);
    assert_eq!(parts_before_waiting(b"5\n", &[floats("", &[1])], None), 1);
    for frame in [[0.0_f32; 3], [2.0; 3], [-0.123_456_7; 3]] {
        assert_eq!(parts_before_waiting(&frame.map(f32::to_le_bytes).concat(), &[floats("", &[3])], None), 1);
    }
    for level in [0, 128, 255] {
        assert_eq!(parts_before_waiting(&[level; 48], &picture_tensor(), None), 1, "{level}");
    }
    // As arecord sends it.
    let mut live = wav(16_000, 1, 1, 16, 0.5);
    live[4..8].copy_from_slice(&0x8000_0030_u32.to_le_bytes());
    live[52..56].copy_from_slice(&0x8000_0000_u32.to_le_bytes());
    for format in [None, Some(StreamFormat::Samples)] {
        assert_eq!(parts_before_waiting(&live, &[floats("", &[4000])], format), 2);
    }
    assert_eq!(piped(&live, 99, &[floats("", &[4000])]).unwrap().len(), 2);
}

#[test]
fn what_is_recognizably_something_else_is_not_taken_for_frames() {
    let cases: [(&[u8], &str); 6] = [
        (b"\0\0\0\x01\x67\x64\0\x28\xac\0\0\0\x01\x68", "H.264"),
        (b"\0\0\0\x20ftypisom", "MP4"),
        (b"P6\n4 4\n255\n", "PNM"),
        (b"\x1f\x8b\x08\0", "gzip"),
        (include_bytes!("../sounds/tone.aac"), "AAC"),
        (include_bytes!("../sounds/tone.mp2"), "MP2"),
    ];
    for (start, name) in cases {
        let mut bytes = start.to_vec();
        bytes.resize(bytes.len().next_multiple_of(96), 0);
        assert_refused(piped(&bytes, 1, &picture_tensor()), name);
        let as_format =
            |format| open(Pipe { bytes: &bytes, step: 7, stays_open: false }, &picture_tensor(), Some(format));
        assert!(as_format(StreamFormat::Pixels(None)).is_err_and(|error| error.contains(name)));
        assert_eq!(as_format(StreamFormat::Tensors).unwrap().check().unwrap(), bytes.len() / 48);
    }
}

#[test]
fn frames_that_only_begin_like_a_file_stay_frames() {
    for colour in [[255, 251, 144], [255, 253, 20], [255, 216, 255], [71, 64, 0], [66, 77, 9], [45; 3], [255, 254, 200]]
    {
        let frames = piped(&colour.repeat(16 * 200), 5, &picture_tensor()).unwrap();
        assert_eq!((frames.len(), &frames[199][..3]), (200, &colour.map(f64::from)[..]), "{colour:?}");
    }
}

#[test]
fn a_dark_picture_is_no_table_and_a_noisy_table_is_no_picture() {
    let tensors = [TensorInfo::new("", TensorType::Uint8, &[1, 32, 32, 1], None)];
    let mut random = fastrand::Rng::with_seed(1);
    let frame = Vec::from_iter((0..1024).map(|_| random.u8(b','..=b'5')));
    assert_eq!(
        [read(&frame, &tensors), piped(&frame.repeat(3), 7, &tensors)].map(|frames| frames.unwrap().len()),
        [1, 3]
    );
    for noise in ["\0", "\u{1b}[0m"] {
        assert_refused(
            piped(format!("{noise}1.5,2.5,3.5\n4,5,6\n").as_bytes(), 1, &[floats("", &[3])]),
            "line 1: column 1",
        );
    }
}

#[test]
fn a_series_of_pictures_is_refused_by_name_and_from_a_pipe_without_end() {
    for format in [ImageFormat::Png, ImageFormat::Bmp, ImageFormat::WebP] {
        let two = [picture(8, format), vec![0; 3], picture(4, format)].concat();
        assert_refused(read(&two, &picture_tensor()), "it holds a series of");
        let live = open(Pipe { bytes: &two.repeat(3), step: 100, stays_open: true }, &picture_tensor(), None).map(drop);
        assert!(live.is_err_and(|error| error.contains("it holds a series of")), "{format:?}");
    }
}

#[test]
fn a_cameras_preview_is_no_series() {
    let with = |segment: &[u8]| {
        let photo = picture(8, ImageFormat::Jpeg);
        [&photo[..2], segment, &photo[2..], &picture(4, ImageFormat::Jpeg)].concat()
    };
    let warnings =
        |file: Vec<u8>| reader(&picture_tensor(), InputOptions::default()).read(&file[..], 0).unwrap().warnings;
    assert!(warnings(with(b"\xff\xe2\0\x06MPF\0")).is_empty());
    assert!(warnings(with(b"\xff\xe1\0\x08Exif\0\0"))[0].contains("taken for a preview"));
}

#[test]
fn a_stream_is_pixels_for_a_picture_and_ends_at_a_partial_frame() {
    let tensors = [TensorInfo::new("", TensorType::Int8, &[1, 1, 1, 3], None)];
    let frames = |bytes: &[u8], format| {
        let stream = reader(&tensors, InputOptions::default()).stream(bytes, format).unwrap();
        Vec::from_iter(
            stream.map(|input| input.map(|input| values(&input, &tensors).concat()).map_err(|error| error.to_string())),
        )
    };
    assert_eq!(
        frames(&[0, 128, 255, 7], None),
        [Ok(vec![-128.0, 0.0, 127.0]), Err("it ends 1 bytes into a frame of 3 bytes".into())]
    );
    assert_eq!(frames(&[0, 128, 255], Some(StreamFormat::Tensors)), [Ok(vec![0.0, -128.0, -1.0])]);
    assert_eq!(frames(&[130; 12], "pixels:2x2".parse().ok()), [Ok(vec![2.0; 3])]);
}
