//! Decodes photos.

mod jpeg;
mod orientation;
mod series;

use std::borrow::Cow;
use std::fmt;
use std::io::Cursor;
use std::sync::Arc;

use image::{DynamicImage, GenericImageView, ImageDecoder, ImageError, ImageFormat, ImageReader, RgbImage};

use super::Pixels;
use super::lookahead::Lookahead;
use crate::Error;

const MAX_MEGAPIXELS: u64 = 128;
/// Resizing keeps rows of the photo's full width, so the sides need a limit of their own.
const MAX_SIDE: u32 = 32_768;

/// A picture to draw on: its file, which is far smaller than its pixels, or else those.
#[derive(Clone)]
pub struct Photo(Content);

#[derive(Clone)]
enum Content {
    File(Arc<[u8]>),
    Pixels(Arc<Pixels<'static>>),
}

impl From<Pixels<'_>> for Photo {
    fn from(pixels: Pixels) -> Self {
        Self(Content::Pixels(pixels.into_owned().into()))
    }
}

/// Reads `source` to its end, and gives any warning about it. It stops as soon as it sees a series of pictures.
pub(super) fn read_one(source: &mut Lookahead, limit_bytes: usize) -> Result<Option<&'static str>, Error> {
    loop {
        let warning = series::check(source.bytes())?;
        let length = source.bytes().len();
        if length > limit_bytes {
            return Err(Error::TooLarge { limit_bytes });
        }
        if source.is_complete() {
            return Ok(warning);
        }
        // Growing by a third, all the checks take four times the work of the last, and one falls within any second frame.
        source.fill((length + length / 3 + 1).min(limit_bytes.saturating_add(1)))?;
    }
}

impl Photo {
    pub(crate) fn of_file(file: Vec<u8>) -> Self {
        Self(Content::File(file.into()))
    }

    pub(super) fn file(&self) -> &[u8] {
        if let Content::File(file) = &self.0 { file } else { &[] }
    }

    /// The upright picture, and any warning about it.
    pub(super) fn decode(&self) -> Result<(Cow<'_, Pixels<'static>>, Option<&'static str>), Error> {
        let file = match &self.0 {
            Content::Pixels(pixels) => return Ok((Cow::Borrowed(pixels), None)),
            Content::File(file) => file,
        };
        let picture = decode_as(file, image::guess_format(file).map_err(damaged)?)?;
        let is_see_through = picture.has_alpha() && picture.pixels().any(|(_, _, pixel)| pixel[3] < 128);
        let warning = is_see_through.then_some("its transparent parts are taken as if they were opaque");
        Ok((Cow::Owned(Pixels::of_decoded(picture)), warning))
    }

    pub(crate) fn pixels(&self) -> Result<RgbImage, Error> {
        Ok(self.decode()?.0.to_rgb())
    }
}

impl fmt::Debug for Photo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Content::File(file) => write!(formatter, "Photo({} bytes)", file.len()),
            Content::Pixels(pixels) => write!(formatter, "Photo({pixels:?})"),
        }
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
