//! Notices pictures behind the first, which a decoder would drop without a word.

use image::ImageFormat;

use super::jpeg::Jpeg;
use crate::Error;
use crate::input::signature::{self, Format, Match};

/// A phone appends up to so many previews, depth maps and gain maps.
const MAX_ATTACHMENTS: usize = 8;

/// Refuses a series of pictures, of which `file` may be only the start. A warning tells of anything else left out.
pub(super) fn check(file: &[u8]) -> Result<Option<&'static str>, Error> {
    let followers =
        Vec::from_iter(std::iter::successors(follower(file), |rest| follower(rest)).take(MAX_ATTACHMENTS + 1));
    let format = image::guess_format(file).ok();
    if followers.is_empty() {
        // In a camera's stream, damage or the headers of HTTP may lie between two frames.
        let first = (format == Some(ImageFormat::Jpeg)).then(|| Jpeg::parse(file));
        if first.is_some_and(|first| first.exif().is_none() && !first.is_multi_picture() && first.has_successor()) {
            return Err(Error::PhotoSeries(super::name_of(ImageFormat::Jpeg)));
        }
        return Ok(is_animated(file).then_some("it is animated, and only its first frame is used"));
    }
    if format == Some(ImageFormat::Jpeg) && followers.len() <= MAX_ATTACHMENTS {
        let first = Jpeg::parse(file);
        // Another photo from the same camera is as large, and has a description of its own.
        let is_attachment = |follower: &&[u8]| {
            let follower = Jpeg::parse(follower);
            follower.exif().is_none() || follower.area() < first.area()
        };
        if first.is_multi_picture() && followers.iter().all(is_attachment) {
            return Ok(None);
        }
        if first.exif().is_some() && followers.len() == 1 && Jpeg::parse(followers[0]).area() < first.area() {
            return Ok(Some("a smaller picture follows it, which is taken for a preview and left out"));
        }
    }
    Err(Error::PhotoSeries(format.map_or_else(String::new, super::name_of)))
}

/// What lies behind the first picture in `file`, if that is another.
fn follower(file: &[u8]) -> Option<&[u8]> {
    let rest = file.get(length_of(file)?..)?;
    // Cameras fill their buffers up with zeros.
    let rest = &rest[rest.iter().position(|byte| !matches!(byte, 0 | b'\r' | b'\n'))?..];
    matches!(signature::find(rest, true), Match::Found(Format::Photo | Format::OtherPhoto(_))).then_some(rest)
}

fn length_of(file: &[u8]) -> Option<usize> {
    let little_endian = |at: usize| Some(u32::from_le_bytes(*file.get(at..)?.first_chunk()?) as usize);
    match image::guess_format(file).ok()? {
        ImageFormat::Jpeg => Jpeg::parse(file).length(),
        ImageFormat::Png => png_chunks(file).find(|(kind, _)| kind == b"IEND").map(|(_, end)| end),
        ImageFormat::Bmp => little_endian(2).filter(|&length| length > 0),
        ImageFormat::WebP => little_endian(4)?.checked_add(8),
        _ => None,
    }
}

/// The kind of each chunk, and where it ends.
fn png_chunks(file: &[u8]) -> impl Iterator<Item = ([u8; 4], usize)> {
    const SIGNATURE_BYTES: usize = 8;
    /// A length, a kind and a checksum.
    const FRAMING_BYTES: usize = 12;
    let mut position = SIGNATURE_BYTES;
    std::iter::from_fn(move || {
        let (length, rest) = file.get(position..)?.split_first_chunk()?;
        position = position.checked_add(FRAMING_BYTES)?.checked_add(u32::from_be_bytes(*length) as usize)?;
        Some((*rest.first_chunk()?, position))
    })
}

fn is_animated(file: &[u8]) -> bool {
    const WEBP_ANIMATION_FLAG: u8 = 0b10;
    match image::guess_format(file) {
        Ok(ImageFormat::Png) => png_chunks(file).any(|(kind, _)| kind == *b"fdAT"),
        Ok(ImageFormat::WebP) => {
            matches!(file.get(12..21), Some([b'V', b'P', b'8', b'X', .., flags]) if flags & WEBP_ANIMATION_FLAG != 0)
        }
        _ => false,
    }
}
