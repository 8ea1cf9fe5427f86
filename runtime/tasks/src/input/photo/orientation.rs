//! Which way up a photo is, from all the places where Pillow's `exif_transpose` looks: EXIF, and failing that XMP.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{ImageDecoder, ImageFormat};

use super::jpeg::Jpeg;

/// Where ImageMagick and GIMP keep a PNG file's EXIF, in hexadecimal below three lines of heading.
const RAW_PROFILE: &str = "Raw profile type exif";
const XMP_KEYWORD: &str = "XML:com.adobe.xmp";

#[derive(Default)]
struct Descriptions {
    exif: Option<Vec<u8>>,
    xmp: Option<Vec<u8>>,
}

/// A description that is damaged says nothing, and the pixels can still be used.
pub(super) fn of(file: &[u8], format: ImageFormat, decoder: &mut impl ImageDecoder) -> Orientation {
    let descriptions = match format {
        ImageFormat::Png => in_png(file).unwrap_or_default(),
        // Of several EXIF segments the first counts, and the decoder keeps the last.
        ImageFormat::Jpeg => {
            Descriptions { exif: Jpeg::parse(file).exif().map(Vec::from), xmp: decoder.xmp_metadata().ok().flatten() }
        }
        _ => Descriptions { exif: decoder.exif_metadata().ok().flatten(), xmp: decoder.xmp_metadata().ok().flatten() },
    };
    let code = descriptions.exif.and_then(|exif| in_exif(&exif)).or_else(|| in_xmp(&descriptions.xmp?));
    code.and_then(|code| Orientation::from_exif(code.try_into().ok()?)).unwrap_or(Orientation::NoTransforms)
}

/// The chunks may come after the pixels, where the picture's decoder does not look.
fn in_png(file: &[u8]) -> Option<Descriptions> {
    let mut reader = png::Decoder::new(Cursor::new(file)).read_info().ok()?;
    // If the end is damaged, what came before it still counts.
    let _ = reader.finish();
    let info = reader.info();
    let text = |keyword: &str| {
        let plain = info.uncompressed_latin1_text.iter().find(|chunk| chunk.keyword == keyword);
        let compressed = || {
            let mut chunk = info.compressed_latin1_text.iter().find(|chunk| chunk.keyword == keyword)?.clone();
            chunk.decompress_text().and_then(|()| chunk.get_text()).ok()
        };
        let international = || {
            let mut chunk = info.utf8_text.iter().find(|chunk| chunk.keyword == keyword)?.clone();
            chunk.decompress_text().and_then(|()| chunk.get_text()).ok()
        };
        plain.map(|chunk| chunk.text.clone()).or_else(compressed).or_else(international)
    };
    let exif = info.exif_metadata.as_deref().map(Vec::from);
    let exif = exif.or_else(|| Some(encoding_rs::mem::encode_latin1_lossy(&text("exif")?).into_owned()));
    let exif = exif.or_else(|| hex::decode(String::from_iter(text(RAW_PROFILE)?.lines().skip(3))).ok());
    Some(Descriptions { exif, xmp: text(XMP_KEYWORD).map(String::into_bytes) })
}

fn in_exif(mut block: &[u8]) -> Option<u32> {
    // This name belongs to JPEG's segment, but programs copy it into other formats too.
    while let Some(rest) = block.strip_prefix(b"Exif\0\0") {
        block = rest;
    }
    let fields = exif::Reader::new().continue_on_error(true).read_raw(block.to_vec());
    let fields = fields.or_else(|error| error.distill_partial_result(drop)).ok()?;
    fields.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0)
}

/// As an attribute, or as an element.
fn in_xmp(packet: &[u8]) -> Option<u32> {
    String::from_utf8_lossy(packet).split("tiff:Orientation").skip(1).find_map(|rest| {
        let value = ["=\"", "='", ">"].into_iter().find_map(|opening| rest.strip_prefix(opening))?;
        value.chars().next()?.to_digit(10)
    })
}
