//! The frames of a camera or a video.

mod mjpeg;
mod newest;
mod y4m;

use std::io::Read;
use std::sync::Arc;
use std::time::Instant;

use mjpeg::Mjpeg;
pub(super) use newest::Newest;

use super::lookahead::whole_frame;
use super::picture::{PixelFormat, PixelLayout, Pixels, YuvColours};
use super::{Input, Photo, Position};
use crate::Error;

/// What ffmpeg assumes for a file that does not say.
const USUAL_RATE: f64 = 25.0;

/// Frames of one size and one layout, without a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RawVideo {
    /// The order of the bytes.
    pub layout: PixelLayout,
    /// The width and the height, or None for the model's.
    pub size: Option<[u32; 2]>,
    /// What the bytes mean, if the layout is YUV.
    pub colours: YuvColours,
}

impl RawVideo {
    /// With the usual colours.
    pub fn new(layout: PixelLayout, size: Option<[u32; 2]>) -> Self {
        Self { layout, size, colours: YuvColours::default() }
    }
}

/// What all raw frames of a video have in common.
#[derive(Clone, Copy)]
struct Raster {
    layout: PixelLayout,
    size: [u32; 2],
    colours: YuvColours,
}

impl Raster {
    fn byte_count(&self) -> usize {
        self.layout.byte_count(self.size)
    }

    fn photo(&self, bytes: Vec<u8>) -> Result<Photo, Error> {
        Ok(Pixels::new(bytes, self.size, self.layout)?.with_colours(self.colours).into())
    }

    fn description(&self) -> String {
        let colours = match self.layout.chroma_steps() {
            Some(_) => {
                let matrix = if self.colours.is_bt709 { "709" } else { "601" };
                format!(", in BT.{matrix} with {} range", if self.colours.has_full_range { "full" } else { "limited" })
            }
            None => String::new(),
        };
        format!("{} frames of {} x {}{colours}", self.layout, self.size[0], self.size[1])
    }
}

enum Container {
    Raw(Raster),
    Mjpeg(Mjpeg),
    Y4m(y4m::Y4m),
}

/// What a container finds next.
enum Piece {
    Frame(Photo),
    /// Bytes that should have been a frame, and what is wrong with them.
    Damaged(&'static str),
}

/// A frame that has been read, and not yet decoded or resized.
pub(super) struct Shot {
    piece: Piece,
    position: Position,
}

/// Splits a source into frames, and numbers them.
pub(super) struct Video {
    container: Container,
    pub(super) format: Arc<PixelFormat>,
    /// The frames a second, if the user or the file says.
    rate: Option<f64>,
    /// Whether frames come as they are taken, so that the clock can stand in for the rate.
    pub(super) is_live: bool,
    first_arrival: Option<Instant>,
    count: usize,
}

impl Video {
    fn new(container: Container, format: Arc<PixelFormat>, rate: Option<f64>) -> Self {
        let rate = rate.filter(|rate| rate.is_normal() && *rate > 0.0);
        Self { container, format, rate, is_live: false, first_arrival: None, count: 0 }
    }

    pub(super) fn raw(raw: RawVideo, format: Arc<PixelFormat>, rate: Option<f64>) -> Result<Self, Error> {
        let size = raw.size.unwrap_or(format.shape.size);
        super::photo::check_size(size)?;
        Ok(Self::new(Container::Raw(Raster { layout: raw.layout, size, colours: raw.colours }), format, rate))
    }

    pub(super) fn mjpeg(format: Arc<PixelFormat>, rate: Option<f64>) -> Self {
        Self::new(Container::Mjpeg(Mjpeg::default()), format, rate)
    }

    /// Reads the header from `source`.
    pub(super) fn y4m(source: &mut dyn Read, format: Arc<PixelFormat>, rate: Option<f64>) -> Result<Self, Error> {
        let y4m = y4m::Y4m::read_header(source)?;
        let rate = rate.or(y4m.rate);
        Ok(Self::new(Container::Y4m(y4m), format, rate))
    }

    /// What it expects, for the user.
    pub(super) fn description(&self) -> String {
        let frames = match &self.container {
            Container::Raw(raster) => raster.description(),
            Container::Mjpeg(_) => "MJPEG frames".into(),
            Container::Y4m(y4m) => y4m.raster.description(),
        };
        match self.rate {
            None if !self.is_live => format!("{frames}, at a guessed {USUAL_RATE} a second that --fps corrects,"),
            _ => frames,
        }
    }

    pub(super) fn next(&mut self, source: &mut dyn Read) -> Result<Option<Shot>, Error> {
        let piece = match &mut self.container {
            Container::Raw(raster) => whole_frame(source, raster.byte_count())?
                .map(|bytes| raster.photo(bytes))
                .transpose()?
                .map(Piece::Frame),
            Container::Mjpeg(mjpeg) => mjpeg.next(source)?,
            Container::Y4m(y4m) => y4m.next(source)?,
        };
        let Some(piece) = piece else {
            return if self.count == 0 && !matches!(self.container, Container::Raw(_)) {
                Err(Error::NoFrames)
            } else {
                Ok(None)
            };
        };
        let seconds = match self.rate {
            None if self.is_live => self.first_arrival.get_or_insert_with(Instant::now).elapsed().as_secs_f64(),
            rate => self.count as f64 / rate.unwrap_or(USUAL_RATE),
        };
        let position = Position { number: self.count, seconds, dropped: None };
        self.count += 1;
        Ok(Some(Shot { piece, position }))
    }
}

impl Shot {
    pub(super) fn into_input(self, format: &PixelFormat) -> Result<Input, Error> {
        let bad_frame = |cause: String| Error::BadFrame { number: self.position.number, cause };
        let photo = match &self.piece {
            Piece::Frame(photo) => photo,
            Piece::Damaged(cause) => return Err(bad_frame((*cause).into())),
        };
        let (pixels, _) = photo.decode().map_err(|error| bad_frame(error.to_string()))?;
        Ok(Input { position: Some(self.position), ..format.input_of(&pixels, Some(photo.clone())) })
    }
}
