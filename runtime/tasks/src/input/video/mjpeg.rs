//! Splits a series of JPEG files, and finds its place again after damage.

use std::io::{self, Read};
use std::ops::RangeInclusive;

use super::Piece;
use crate::input::Photo;
use crate::input::lookahead::read_some;

const START_OF_IMAGE: [u8; 3] = [0xff, 0xd8, 0xff];
/// Baseline, extended and progressive.
const START_OF_FRAME: RangeInclusive<u8> = 0xc0..=0xc2;
const START_OF_SCAN: u8 = 0xda;
const END_OF_IMAGE: u8 = 0xd9;
/// Ten times what an 8K camera sends.
const MAX_FRAME_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Mjpeg {
    /// What has been read, and not yet given out.
    bytes: Vec<u8>,
    has_ended: bool,
    /// Whether those bytes begin with the rest of a frame that has been reported.
    is_after_damage: bool,
}

impl Mjpeg {
    /// A frame is given out as soon as its last byte has come.
    pub(super) fn next(&mut self, source: &mut dyn Read) -> io::Result<Option<Piece>> {
        let has_skipped_data = self.skip_to_frame(source)?;
        if has_skipped_data && !std::mem::take(&mut self.is_after_damage) {
            return Ok(Some(Piece::Damaged("it does not begin as a JPEG file does")));
        }
        self.is_after_damage = false;
        if self.bytes.is_empty() {
            return Ok(None);
        }
        Ok(Some(match self.frame_length(source)? {
            Some(length) => Piece::Frame(Photo::of_file(self.bytes.drain(..length).collect())),
            None => {
                self.bytes.drain(..2);
                self.is_after_damage = true;
                Piece::Damaged("its JPEG data is cut short")
            }
        }))
    }

    /// The byte at `position`, unless the source ends before that.
    fn byte(&mut self, position: usize, source: &mut dyn Read) -> io::Result<Option<u8>> {
        while self.bytes.len() <= position && !self.has_ended && position < MAX_FRAME_BYTES {
            self.has_ended = read_some(source, &mut self.bytes)? == 0;
        }
        Ok(self.bytes.get(position).copied())
    }

    /// Drops what comes before the next frame, and tells whether that was more than padding, or the headers of HTTP.
    fn skip_to_frame(&mut self, source: &mut dyn Read) -> io::Result<bool> {
        let is_filler = |byte: &u8| matches!(byte, 0 | 0xff | b'\r' | b'\n' | b' '..=b'~');
        let mut has_skipped_data = false;
        loop {
            let start = self.bytes.windows(START_OF_IMAGE.len()).position(|window| window == START_OF_IMAGE);
            // The last bytes may be the beginning of a marker.
            let undecided = if self.has_ended { 0 } else { START_OF_IMAGE.len() - 1 };
            let skipped = start.unwrap_or(self.bytes.len().saturating_sub(undecided));
            has_skipped_data |= !self.bytes[..skipped].iter().all(is_filler);
            self.bytes.drain(..skipped);
            if start.is_some() || self.has_ended {
                return Ok(has_skipped_data);
            }
            self.byte(self.bytes.len(), source)?;
        }
    }

    /// Follows the markers of the frame at the start. Segments are skipped whole, since a thumbnail has markers of its own.
    fn frame_length(&mut self, source: &mut dyn Read) -> io::Result<Option<usize>> {
        let mut position = 2;
        let mut is_in_scan = false;
        let mut has_size = false;
        loop {
            if is_in_scan {
                position +=
                    self.bytes[position.min(self.bytes.len())..].iter().take_while(|&&byte| byte != 0xff).count();
            }
            match self.byte(position, source)? {
                Some(0xff) => {}
                Some(byte) if is_in_scan || byte == 0 => {
                    position += 1;
                    continue;
                }
                _ => return Ok(None),
            }
            position += match self.byte(position + 1, source)? {
                Some(END_OF_IMAGE) => return Ok(Some(position + 2)),
                // A byte of padding, a byte 0xff of the scan, or a restart marker.
                Some(0xff) => 1,
                Some(0 | 0xd0..=0xd7) if is_in_scan => 2,
                Some(marker @ (0xc0..=0xcf | 0xda..=0xfe)) => {
                    let Some(low) = self.byte(position + 3, source)? else { return Ok(None) };
                    let length = 2 + usize::from(u16::from_be_bytes([self.bytes[position + 2], low]));
                    let is_second_size = START_OF_FRAME.contains(&marker) && std::mem::replace(&mut has_size, true);
                    if is_second_size
                        || self.byte(position + length, source)?.is_none()
                        || reaches_next_frame(marker, &self.bytes[position..][..length])
                    {
                        return Ok(None);
                    }
                    is_in_scan = marker == START_OF_SCAN;
                    length
                }
                _ => return Ok(None),
            };
        }
    }
}

/// Whether a segment was cut short, so that its length takes in the start of the frame after it.
fn reaches_next_frame(marker: u8, segment: &[u8]) -> bool {
    if marker <= START_OF_SCAN && memchr::memmem::find(segment, &START_OF_IMAGE).is_some() {
        return true;
    }
    // Other segments can hold those bytes, as a thumbnail does. But then no chain of segments leads to their end.
    memchr::memmem::find_iter(segment, &START_OF_IMAGE[..2]).any(|start| {
        let mut position = start + 2;
        while let Some(&[0xff, _, high, low, ..]) = segment.get(position..) {
            position += 2 + usize::from(u16::from_be_bytes([high, low]));
        }
        position == segment.len()
    })
}
