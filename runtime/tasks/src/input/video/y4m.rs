//! YUV4MPEG2: a line that describes the frames, and then each frame after a line of its own.

use std::io::{self, Read};

use super::{Piece, Raster};
use crate::Error;
use crate::input::lookahead::{read_some, up_to};
use crate::input::photo::check_size;
use crate::input::picture::{PixelLayout, YuvColours};

const SIGNATURE: &str = "YUV4MPEG2";
const MARKER: &[u8] = b"FRAME";
const MAX_LINE_BYTES: usize = 1024;

pub(super) struct Y4m {
    pub(super) raster: Raster,
    /// In frames a second.
    pub(super) rate: Option<f64>,
    /// What has been read, and not yet given out.
    bytes: Vec<u8>,
}

impl Y4m {
    pub(super) fn read_header(source: &mut dyn Read) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        let length = line_length(&mut bytes, source)?.filter(|_| bytes.starts_with(SIGNATURE.as_bytes()));
        let length = length.ok_or_else(|| Error::Y4m(format!("it does not begin with a line of {SIGNATURE}")))?;
        let header = String::from_utf8_lossy(&Vec::from_iter(bytes.drain(..length))).into_owned();
        let field = |tag: &str| header.split_whitespace().skip(1).find_map(|word| word.strip_prefix(tag));
        let side =
            |tag| field(tag).and_then(|text| text.parse().ok()).ok_or_else(|| Error::Y4m("it states no size".into()));
        let size = [side("W")?, side("H")?];
        check_size(size)?;
        let layout = match field("C").unwrap_or("420") {
            "420" | "420jpeg" | "420mpeg2" | "420paldv" => PixelLayout::I420,
            "422" => PixelLayout::I422,
            "444" => PixelLayout::I444,
            "mono" => PixelLayout::Grey,
            other => {
                return Err(Error::Y4m(format!("its pixels are {other:.20?}; have ffmpeg write -pix_fmt yuv420p")));
            }
        };
        let colours = YuvColours { has_full_range: field("XCOLORRANGE=") == Some("FULL"), ..YuvColours::default() };
        let ratio = field("F").and_then(|text| text.split_once(':'));
        let rate = ratio.and_then(|(frames, seconds)| Some(frames.parse::<f64>().ok()? / seconds.parse::<f64>().ok()?));
        Ok(Self { raster: Raster { layout, size, colours }, rate, bytes })
    }

    pub(super) fn next(&mut self, source: &mut dyn Read) -> Result<Option<Piece>, Error> {
        let line = line_length(&mut self.bytes, source)?;
        if self.bytes.is_empty() {
            return Ok(None);
        }
        let Some(line) = line.filter(|_| self.bytes.starts_with(MARKER)) else {
            self.skip_to_marker(source)?;
            return Ok(Some(Piece::Damaged("it does not begin with a line of FRAME")));
        };
        self.bytes.drain(..line);
        let length = self.raster.byte_count();
        self.bytes.extend(up_to(source, length.saturating_sub(self.bytes.len()))?);
        // If bytes were lost, the next frame begins too early. Pixels spell its line once in a hundred million frames.
        let frame = &self.bytes[..length.min(self.bytes.len())];
        let early_marker = memchr::memmem::find(frame, b"FRAME\n");
        if early_marker.is_some() || frame.len() < length {
            self.bytes.drain(..early_marker.unwrap_or(frame.len()));
            return Ok(Some(Piece::Damaged("it is cut short")));
        }
        let rest = self.bytes.split_off(length);
        Ok(Some(Piece::Frame(self.raster.photo(std::mem::replace(&mut self.bytes, rest))?)))
    }

    fn skip_to_marker(&mut self, source: &mut dyn Read) -> io::Result<()> {
        self.bytes.remove(0);
        loop {
            if let Some(start) = memchr::memmem::find(&self.bytes, MARKER) {
                self.bytes.drain(..start);
                return Ok(());
            }
            self.bytes.drain(..self.bytes.len().saturating_sub(MARKER.len() - 1));
            if read_some(source, &mut self.bytes)? == 0 {
                self.bytes.clear();
                return Ok(());
            }
        }
    }
}

/// Reads until `bytes` begin with a whole line, if one is to come. The length includes the line's end.
fn line_length(bytes: &mut Vec<u8>, source: &mut dyn Read) -> io::Result<Option<usize>> {
    loop {
        let end = bytes.iter().take(MAX_LINE_BYTES).position(|&byte| byte == b'\n');
        if end.is_some() || bytes.len() >= MAX_LINE_BYTES || read_some(source, bytes)? == 0 {
            return Ok(end.map(|end| end + 1));
        }
    }
}
