//! Decodes photos.

use std::fmt;
use std::io::Cursor;
use std::sync::Arc;

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, RgbImage};

use crate::Error;

const MAX_MEGAPIXELS: u64 = 128;
/// Resizing keeps rows of the photo's full width in floats, so the sides need a limit of their own.
const MAX_SIDE: u32 = 32_768;

/// The file of a photo, which is far smaller than its pixels.
#[derive(Clone)]
pub struct Photo(Arc<[u8]>);

impl Photo {
    pub(super) fn new(file: &[u8]) -> Self {
        Self(file.into())
    }

    pub(crate) fn pixels(&self) -> Result<RgbImage, Error> {
        Ok(decode(&self.0).ok_or(Error::Empty)??.into_rgb8())
    }
}

impl fmt::Debug for Photo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Photo({} bytes)", self.0.len())
    }
}

/// The upright picture in `file`, or `None` if it does not begin like an image.
pub(super) fn decode(file: &[u8]) -> Option<Result<DynamicImage, Error>> {
    if let Some(b"ftypheic" | b"ftypheix" | b"ftyphevc" | b"ftypmif1" | b"ftypmsf1") = file.get(4..12) {
        return Some(Err(Error::PhotoFormat("HEIC".into())));
    }
    // These signatures are short and printable, so a table's first heading can begin with one, as in "BMI" or "P1".
    let is_text = || !file.iter().take(32).any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    match image::guess_format(file).ok()? {
        ImageFormat::Bmp if is_text() => None,
        ImageFormat::Pnm if !matches!(file.get(2), Some(b'\n' | b' ')) => None,
        format => Some(decode_as(file, format)),
    }
}

fn decode_as(file: &[u8], format: ImageFormat) -> Result<DynamicImage, Error> {
    match format {
        ImageFormat::Jpeg if !jpeg_is_complete(file) => {
            return Err(Error::PhotoDamaged("the JPEG data is cut short".into()));
        }
        ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::Bmp | ImageFormat::WebP => {}
        other => return Err(Error::PhotoFormat(format!("{other:?}").to_uppercase())),
    }
    let mut decoder = ImageReader::with_format(Cursor::new(file), format).into_decoder().map_err(damaged)?;
    check_size(decoder.dimensions().into())?;
    let orientation = decoder.orientation().map_err(damaged)?;
    let mut photo = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    photo.apply_orientation(orientation);
    Ok(photo)
}

pub(super) fn check_size([width, height]: [u32; 2]) -> Result<(), Error> {
    if width.max(height) > MAX_SIDE || u64::from(width) * u64::from(height) > MAX_MEGAPIXELS * 1_000_000 {
        return Err(Error::PhotoTooLarge { width, height, max_megapixels: MAX_MEGAPIXELS, max_side: MAX_SIDE });
    }
    if width.min(height) == 0 { Err(Error::PhotoDamaged("it has no pixels".into())) } else { Ok(()) }
}

fn damaged(error: ImageError) -> Error {
    Error::PhotoDamaged(error.to_string().trim_end().to_owned())
}

/// Whether an end marker follows the first scan. The decoder would fill in a missing part without a word.
fn jpeg_is_complete(file: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    // Segments are skipped whole, because a thumbnail inside one has an end marker of its own.
    let mut rest = file.get(2..).unwrap_or_default();
    loop {
        rest = match rest {
            [] => return false,
            [0xff, START_OF_SCAN, scans @ ..] => return scans.windows(2).any(|pair| pair == END_OF_IMAGE),
            [0xff, 0xc0..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default()
            }
            [_padding, after @ ..] => after,
        };
    }
}
