//! Decodes photos.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use crate::Error;

const MAX_MEGAPIXELS: u64 = 128;
/// Resizing keeps rows of the photo's full width in floats, so the sides need a limit of their own.
const MAX_SIDE: u32 = 32_768;

/// The upright picture in `file`, or `None` if it does not begin like an image.
pub(crate) fn decode(file: &[u8]) -> Result<Option<DynamicImage>, Error> {
    let Ok(format) = image::guess_format(file) else { return Ok(None) };
    match format {
        ImageFormat::Jpeg if !jpeg_is_complete(file) => {
            return Err(Error::PhotoDamaged("the JPEG data is cut short".into()));
        }
        ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::Bmp => {}
        other => return Err(Error::PhotoFormat(format!("{other:?}").to_uppercase())),
    }
    let mut decoder = ImageReader::with_format(Cursor::new(file), format).into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    if width.max(height) > MAX_SIDE || u64::from(width) * u64::from(height) > MAX_MEGAPIXELS * 1_000_000 {
        return Err(Error::PhotoTooLarge { width, height, max_megapixels: MAX_MEGAPIXELS, max_side: MAX_SIDE });
    }
    if width == 0 || height == 0 {
        return Err(Error::PhotoDamaged("it has no pixels".into()));
    }
    let orientation = decoder.orientation().map_err(damaged)?;
    let mut photo = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    photo.apply_orientation(orientation);
    Ok(Some(photo))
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
