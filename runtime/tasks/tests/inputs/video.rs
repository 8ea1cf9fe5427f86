//! Cameras' frames, and what happens when one is damaged.

use std::io::{Cursor, Read};

use edgerun_session::{TensorInfo, TensorType};
use edgerun_tasks::{Error, Fit, InputOptions, Inputs, PixelLayout, Pixels, Reader};
use image::imageops::{FilterType, resize};
use image::{ImageFormat, RgbImage};

use crate::reader;

fn taking(shape: &[usize]) -> Reader {
    reader(&[TensorInfo::new("", TensorType::Uint8, shape, None)], InputOptions::default())
}

fn jpeg(level: u8) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    RgbImage::from_pixel(32, 24, [level; 3].into()).write_to(&mut file, ImageFormat::Jpeg).unwrap();
    file.into_inner()
}

/// The number and the first level of each frame, with no level for a bad one.
fn frames(parts: Inputs) -> Vec<(usize, Option<u8>)> {
    let describe = |part: Result<edgerun_tasks::Input, Error>| match part {
        Ok(input) => (input.position.unwrap().number, Some(input.tensors(0).next().unwrap()[0])),
        Err(Error::BadFrame { number, .. }) => (number, None),
        Err(other) => panic!("{other}"),
    };
    parts.map(describe).collect()
}

/// Gives a few bytes at a time, as a pipe may.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = buffer.len().min(3);
        self.0.read(&mut buffer[..length])
    }
}

#[test]
fn every_layout_gives_the_colours_of_its_standard() {
    // BT.601's bytes for pure red, and for pure blue.
    let [(y0, u0, v0), (y1, u1, v1)] = [(81, 90, 240), (41, 240, 110)];
    let luma = [[y0; 4], [y1; 4]].concat();
    let layouts = [
        ("i420:2x4", [&luma[..], &[u0, u1, v0, v1]].concat()),
        ("nv12:2x4", [&luma[..], &[u0, v0, u1, v1]].concat()),
        ("nv21:2x4", [&luma[..], &[v0, u0, v1, u1]].concat()),
        ("yuyv:2x4", [[y0, u0, y0, v0].repeat(2), [y1, u1, y1, v1].repeat(2)].concat()),
        ("uyvy:2x4", [[u0, y0, v0, y0].repeat(2), [u1, y1, v1, y1].repeat(2)].concat()),
        ("bgr:2x4", [[0, 0, 255].repeat(4), [255, 0, 0].repeat(4)].concat()),
        ("yuv444p:2x4:full", [[76; 4], [29; 4], [85; 4], [255; 4], [255; 4], [107; 4]].concat()),
        ("yuv444p:2x4:bt709", [[63; 4], [32; 4], [102; 4], [240; 4], [240; 4], [118; 4]].concat()),
    ];
    for (format, frame) in layouts {
        let input = taking(&[1, 4, 2, 3]).stream(&frame[..], format.parse().ok()).unwrap().next().unwrap().unwrap();
        let pixels = input.tensors(0).next().unwrap();
        let ends = pixels[..3].iter().chain(&pixels[21..]);
        assert!(
            ends.zip([255, 0, 0, 0, 0, 255]).all(|(found, level)| found.abs_diff(level) <= 1),
            "{format}: {pixels:?}"
        );
    }
}

#[test]
fn any_size_of_any_layout_can_be_fitted() {
    for layout in ["rgb", "bgra", "gray", "nv12", "i420", "i422", "yuyv"].map(|name| PixelLayout::named(name).unwrap())
    {
        for (size, fit) in [[1, 1], [3, 5], [7, 2], [301, 1]]
            .into_iter()
            .flat_map(|size| [Fit::Crop, Fit::Letterbox].map(|fit| (size, fit)))
        {
            let Err(Error::PixelCount { needed_bytes, .. }) = Pixels::new(vec![], size, layout) else { panic!() };
            let mut options = InputOptions::default();
            options.fit = Some(fit);
            let reader = reader(&[TensorInfo::new("", TensorType::Uint8, &[1, 4, 6, 3], None)], options);
            let input = reader.read_pixels(Pixels::new(vec![128; needed_bytes], size, layout).unwrap(), 0).unwrap();
            assert!(
                input.tensors(0).next().unwrap().iter().all(|level| [0, 128, 130].contains(level)),
                "{layout} {size:?}"
            );
        }
    }
}

/// The image crate's triangle filter is Pillow's bilinear one, in floats.
#[test]
fn resizing_is_within_a_level_of_the_exact_filter() {
    let mut random = fastrand::Rng::with_seed(1);
    for [width, height] in [[640, 360], [31, 17]] {
        let photo = RgbImage::from_fn(width, height, |_, _| [(); 3].map(|()| random.u8(..)).into());
        let pixels = Pixels::new(&photo.as_raw()[..], [width, height], PixelLayout::Rgb).unwrap();
        let input = taking(&[1, 50, 60, 3]).read_pixels(pixels, 0).unwrap();
        let exact = resize(&photo, 60, 50, FilterType::Triangle);
        assert!(
            input.tensors(0).next().unwrap().iter().zip(exact.iter()).all(|(own, exact)| own.abs_diff(*exact) <= 1)
        );
    }
}

#[test]
fn mjpeg_goes_on_after_a_frame_that_is_cut_anywhere() {
    let [first, second, third] = [40, 120, 200].map(jpeg);
    for cut in 4..second.len() - 1 {
        let stream = [&first, &second[..cut], &third, &first].concat();
        let found = frames(taking(&[1, 8, 8, 3]).open_pipe(Trickle(&stream), None).unwrap());
        assert_eq!(found, [(0, Some(40)), (1, None), (2, Some(200)), (3, Some(40))], "cut at {cut}");
    }
}

#[test]
fn mjpeg_reports_junk_and_passes_over_padding_and_http() {
    let boundary = b"\r\n--frame\r\nContent-Type: image/jpeg\r\n\r\n";
    let stream =
        [&boundary[..], &jpeg(40), boundary, &jpeg(120), &[0; 900], &jpeg(200), &jpeg(0)[5..], &jpeg(80)].concat();
    let found = frames(taking(&[1, 8, 8, 3]).open(&stream[..], 0).unwrap());
    assert_eq!(found, [(0, Some(40)), (1, Some(120)), (2, Some(200)), (3, None), (4, Some(80))]);
}

#[test]
fn y4m_has_its_own_times_and_goes_on_after_damage() {
    let frame = |level: u8| [&b"FRAME\n"[..], &[level; 16], &[128; 8]].concat();
    let header = b"YUV4MPEG2 W4 H4 F10:1 Ip C420jpeg XCOLORRANGE=FULL\n";
    let video = [header, &frame(1)[..], &frame(2)[..15], &frame(3), &frame(4)[2..], &frame(5), &frame(6)[..9]].concat();
    let reader = taking(&[1, 4, 4, 3]);
    let found = frames(reader.open_pipe(Trickle(&video), None).unwrap());
    assert_eq!(found, [(0, Some(1)), (1, None), (2, Some(3)), (3, None), (4, Some(5)), (5, None)]);
    assert_eq!(reader.open(&video[..], 0).unwrap().nth(4).unwrap().unwrap().position.unwrap().seconds, 0.4);
    let deep = reader.open(&b"YUV4MPEG2 W4 H4 C420p10\n"[..], 0).err().unwrap();
    assert!(deep.to_string().contains("-pix_fmt yuv420p"));
}

#[test]
fn late_frames_are_dropped_and_counted_and_the_last_is_kept() {
    /// Says when it has been read to its end.
    struct Camera(Cursor<Vec<u8>>, std::sync::mpsc::Sender<()>);
    impl Read for Camera {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            self.0.read(buffer).inspect(|&count| _ = (count == 0).then(|| self.1.send(())))
        }
    }
    let (ended, end) = std::sync::mpsc::channel();
    let camera = Camera(Cursor::new((0..50).flat_map(|level| [level; 12]).collect()), ended);
    let parts = taking(&[1, 2, 2, 3]).open_pipe(camera, "rgb".parse().ok()).unwrap().dropping_late_frames().unwrap();
    end.recv().unwrap();
    let positions = Vec::from_iter(parts.map(|part| part.unwrap().position.unwrap()).map(|at| (at.number, at.dropped)));
    assert_eq!(positions, [(49, Some(49))]);
}
