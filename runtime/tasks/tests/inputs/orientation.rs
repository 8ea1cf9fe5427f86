use std::borrow::Cow;
use std::io::Cursor;

use edgerun_tasks::{InputOptions, Origin};
use image::codecs::webp::WebPEncoder;
use image::{GrayImage, ImageEncoder, ImageFormat};
use png::text_metadata::{ITXtChunk, ZTXtChunk};

use crate::{floats, reader};

/// A TIFF directory with one entry: orientation (0x112) is 6, a quarter turn clockwise.
const EXIF: &[u8] = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
/// With 32 bits for the value, as some editors write it.
const WIDE_EXIF: &[u8] = b"II\x2a\0\x08\0\0\0\x01\0\x12\x01\x04\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
const XMP: &str = r#"<rdf:Description tiff:Orientation="6"/>"#;

/// Whether a photo that is stored as 4 x 2 is turned to 2 x 4.
fn is_turned(file: &[u8]) -> bool {
    let input = reader(&[floats("", &[1, 2, 2, 3])], InputOptions::default()).read(file, 0).unwrap();
    matches!(input.origin, Origin::Picture { frame, .. } if frame.size() == [2, 4])
}

/// With the segments of APP1 that have these contents.
fn jpeg(contents: &[&[u8]]) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    GrayImage::new(4, 2).write_to(&mut file, ImageFormat::Jpeg).unwrap();
    let segment = |content: &&[u8]| [&[0xff, 0xe1], &(content.len() as u16 + 2).to_be_bytes(), *content].concat();
    let mut file = file.into_inner();
    file.splice(2..2, contents.iter().flat_map(segment));
    file
}

/// With whatever `append` writes behind the pixels.
fn png(
    exif: Option<&[u8]>,
    append: impl Fn(&mut png::Writer<&mut Vec<u8>>) -> Result<(), png::EncodingError>,
) -> Vec<u8> {
    let mut file = Vec::new();
    let mut info = png::Info::with_size(4, 2);
    info.exif_metadata = exif.map(Cow::from);
    let mut writer = png::Encoder::with_info(&mut file, info).unwrap().write_header().unwrap();
    writer.write_image_data(&[0; 8]).unwrap();
    append(&mut writer).unwrap();
    writer.finish().unwrap();
    file
}

fn webp(exif: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = WebPEncoder::new_lossless(&mut file);
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    GrayImage::new(4, 2).write_with_encoder(encoder).unwrap();
    file
}

#[test]
fn the_orientation_is_found_wherever_pillow_finds_it() {
    let named = |exif: &[u8]| [b"Exif\0\0", exif].concat();
    let xmp = |text: &str| [b"http://ns.adobe.com/xap/1.0/\0", text.as_bytes()].concat();
    let profile = format!("\nexif\n{:8}\n{}\n", EXIF.len() + 6, hex::encode(named(EXIF)));
    let files = [
        jpeg(&[&named(EXIF)]),
        jpeg(&[&named(WIDE_EXIF)]),
        jpeg(&[&named(EXIF), &named(b"a second part")]),
        jpeg(&[&xmp(XMP)]),
        jpeg(&[&xmp("<tiff:Orientation>8</tiff:Orientation>")]),
        png(Some(EXIF), |_| Ok(())),
        png(None, |writer| writer.write_chunk(png::chunk::eXIf, EXIF)),
        png(None, |writer| writer.write_text_chunk(&ZTXtChunk::new("Raw profile type exif", &profile))),
        png(None, |writer| writer.write_text_chunk(&ITXtChunk::new("XML:com.adobe.xmp", XMP))),
        webp(EXIF),
        webp(&named(EXIF)),
    ];
    assert_eq!(files.map(|file| is_turned(&file)), [true; 11]);

    let mut upright = named(EXIF);
    upright[6 + 19] = 1;
    assert!(!is_turned(&jpeg(&[&upright, &xmp(XMP)])), "EXIF goes before XMP");
    assert!(!is_turned(&jpeg(&[&named(b"damaged")])));
}
