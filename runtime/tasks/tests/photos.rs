//! Photos and raw bytes as the input of the sample model.

use std::io::Cursor;

use edgerun_session::{Model, Quantization, TensorInfo, TensorType};
use edgerun_tasks::{Error, Reader, npy};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageEncoder, ImageFormat};

const MODEL: &[u8] = include_bytes!("../../../examples/sample/model.tflite");
const PHOTO: &[u8] = include_bytes!("../../../examples/sample/cat.jpg");
/// The photo as Pillow decodes and resizes it.
const TENSOR: &[u8] = include_bytes!("../../../examples/sample/input.npy");

fn input() -> TensorInfo {
    let quantization = Quantization { scale: 2.0 / 255.0, zero_point: -1 };
    TensorInfo::new("image", TensorType::Int8, &[1, 64, 64, 3], Some(quantization))
}

fn read(file: &[u8]) -> Result<Vec<u8>, Error> {
    let reader = Reader::new(&Model::from_bytes(MODEL).unwrap(), &[input()], Default::default());
    Ok(reader.read(file, 0)?.tensors(0).next().unwrap().to_vec())
}

fn photo() -> DynamicImage {
    image::load_from_memory(PHOTO).unwrap()
}

fn saved(photo: &DynamicImage, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    photo.write_to(&mut file, format).unwrap();
    file.into_inner()
}

fn largest_gap_to_pillow(file: &[u8]) -> u8 {
    let pairs = read(file).unwrap().into_iter().zip(npy::decode(TENSOR, &input()).unwrap());
    pairs.map(|(ours, theirs)| ours.cast_signed().abs_diff(theirs.cast_signed())).max().unwrap()
}

#[test]
fn a_photo_is_resized_and_normalized_as_in_training() {
    assert!(largest_gap_to_pillow(PHOTO) <= 3);
}

#[test]
fn lossless_forms_give_the_same_tensor() {
    let forms = [
        (photo(), ImageFormat::Bmp),
        (photo(), ImageFormat::Png),
        (photo(), ImageFormat::WebP),
        (photo().to_rgba8().into(), ImageFormat::Png),
        (photo().to_rgb16().into(), ImageFormat::Png),
    ];
    for (photo, format) in forms {
        assert_eq!(read(&saved(&photo, format)).unwrap(), read(PHOTO).unwrap(), "{format:?} {:?}", photo.color());
    }
    assert_eq!(read(&[PHOTO, b"a trailer, as phones append"].concat()).unwrap(), read(PHOTO).unwrap());
}

#[test]
fn exif_orientation_is_applied() {
    // A TIFF directory with one entry: orientation (0x112) is 6, a quarter turn clockwise.
    let exif = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut file = Vec::new();
    let mut encoder = JpegEncoder::new_with_quality(&mut file, 100);
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    photo().rotate270().write_with_encoder(encoder).unwrap();
    assert!(largest_gap_to_pillow(&file) <= 4);
}

#[test]
fn a_truncated_photo_is_refused() {
    for file in [
        PHOTO.to_vec(),
        saved(&photo(), ImageFormat::WebP),
        saved(&photo(), ImageFormat::Png),
        saved(&photo(), ImageFormat::Bmp),
    ] {
        for length in [20, file.len() / 2, file.len() - 100] {
            assert!(matches!(read(&file[..length]), Err(Error::PhotoDamaged(_))), "{length} of {}", file.len());
        }
    }
}

#[test]
fn a_huge_photo_is_refused_by_its_header() {
    let mut file = saved(&photo(), ImageFormat::Bmp);
    file[18..26].copy_from_slice(&[20_000_u32.to_le_bytes(); 2].concat());
    assert!(matches!(read(&file), Err(Error::PhotoTooLarge { width: 20_000, height: 20_000, .. })));
}

#[test]
fn raw_bytes_of_the_exact_length_are_used_whatever_they_begin_with() {
    for start in [&b""[..], b"BM", b"\xff\xd8\xff", b"GIF89a"] {
        let mut file = start.to_vec();
        file.resize(input().byte_count(), 7);
        assert_eq!(read(&file).unwrap(), file);
    }
}

#[test]
fn other_files_are_refused_by_name() {
    let cases: [(&[u8], &str); 5] = [
        (b"", "the file is empty"),
        (b"\x01\x02\x03\x04\x05", "it has 5 bytes where int8[1, 64, 64, 3] takes 12288"),
        (b"GIF89a\0\0", "the photo is in the GIF format"),
        (b"\0\0\0\x18ftypheic", "the photo is in the HEIC format"),
        (b"fLaC\0\0\0\0\0\0\0\0", "does not look like samples"),
    ];
    for (file, expected) in cases {
        let message = read(file).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
