//! Decodes photos.

mod jpeg;
mod orientation;
mod series;

use std::fmt;
use std::io::Cursor;
use std::sync::Arc;

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, RgbImage};

use super::lookahead::Lookahead;
use crate::Error;

const MAX_MEGAPIXELS: u64 = 128;
/// Resizing keeps rows of the photo's full width in floats, so the sides need a limit of their own.
const MAX_SIDE: u32 = 32_768;

/// The file of a photo, which is far smaller than its pixels.
#[derive(Clone)]
pub struct Photo(Arc<[u8]>);

impl Photo {
    /// Reads `source` to its end, and gives any warning about it. An endless series of pictures is refused early.
    pub(super) fn read(mut source: Lookahead, limit_bytes: usize) -> Result<(Self, Option<&'static str>), Error> {
        loop {
            let warning = series::check(source.bytes())?;
            if source.bytes().len() > limit_bytes {
                return Err(Error::TooLarge { limit_bytes });
            }
            if source.is_complete() {
                return Ok((Self(source.into_bytes().into()), warning));
            }
            // By doubling, all the checks together take twice the work of the last.
            source.fill((2 * source.bytes().len()).clamp(1, limit_bytes.saturating_add(1)))?;
        }
    }

    pub(super) fn file(&self) -> &[u8] {
        &self.0
    }

    /// The upright picture.
    pub(super) fn decode(&self) -> Result<DynamicImage, Error> {
        decode_as(&self.0, image::guess_format(&self.0).map_err(damaged)?)
    }

    pub(crate) fn pixels(&self) -> Result<RgbImage, Error> {
        Ok(self.decode()?.into_rgb8())
    }
}

impl fmt::Debug for Photo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Photo({} bytes)", self.0.len())
    }
}

fn decode_as(file: &[u8], format: ImageFormat) -> Result<DynamicImage, Error> {
    match format {
        ImageFormat::Jpeg if jpeg::Jpeg::parse(file).length().is_none() => {
            // The decoder would fill in the missing part without a word.
            return Err(Error::PhotoDamaged("the JPEG data is cut short".into()));
        }
        ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::Bmp | ImageFormat::WebP => {}
        other => return Err(Error::PhotoFormat(name_of(other))),
    }
    let mut decoder = ImageReader::with_format(Cursor::new(file), format).into_decoder().map_err(damaged)?;
    check_size(decoder.dimensions().into())?;
    let orientation = orientation::of(file, format, &mut decoder);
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

fn name_of(format: ImageFormat) -> String {
    format!("{format:?}").to_uppercase()
}
