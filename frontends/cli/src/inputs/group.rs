//! The inputs of one invocation, and where they came from.

use std::fmt;

use edgerun_tasks::{Frame, Input, Origin, Photo, Scaling};
use serde::Serialize;

/// About what a group takes besides its tensors, which counts when those are tiny.
const OVERHEAD_BYTES: usize = 512;

#[derive(Default)]
pub struct Group {
    pub tensors: Vec<Vec<u8>>,
    pub source: Source,
    /// Where the photo lies in the input.
    pub frame: Option<Frame>,
    pub photo: Option<Photo>,
    pub scaling: Option<Scaling>,
    pub(super) media: Media,
    /// Whether it is a raw frame from standard input.
    pub(super) is_streamed: bool,
    /// Whether it is known that no other follows.
    pub(super) is_last: bool,
}

/// The kinds of input that have options of their own.
#[derive(Clone, Copy, Default)]
pub(super) struct Media {
    pub(super) has_pictures: bool,
    pub(super) has_sound: bool,
    pub(super) has_tables: bool,
}

impl Media {
    pub(super) fn add(&mut self, other: Self) {
        self.has_pictures |= other.has_pictures;
        self.has_sound |= other.has_sound;
        self.has_tables |= other.has_tables;
    }
}

#[derive(Default, Serialize)]
pub struct Source {
    /// None for random tensors.
    pub inputs: Vec<String>,
    #[serde(flatten)]
    pub part: Option<Part>,
}

/// Which part of a file or a stream.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Part {
    Row { line: u64 },
    Window { start_s: f64, end_s: f64 },
    Numbered { frame: usize },
}

impl Group {
    /// Fills the next of the model's inputs from one `invocation` of `input`.
    pub(super) fn add(&mut self, input: &Input, invocation: usize) {
        self.tensors.extend(input.tensors(invocation).map(Vec::from));
        match input.origin {
            Origin::Picture { frame, ref photo } if !self.media.has_pictures => {
                self.media.has_pictures = true;
                self.frame = Some(frame);
                self.photo.clone_from(photo);
                self.scaling.clone_from(&input.scaling);
            }
            Origin::Rows(ref lines) => {
                self.media.has_tables = true;
                self.source.part = Some(Part::Row { line: lines[invocation] });
            }
            Origin::Sound { start, hop, window, end } => {
                self.media.has_sound = true;
                let start = start + invocation as f64 * hop;
                let [start_s, end_s] = [start, end.min(start + window)].map(|seconds| (seconds * 1e6).round() / 1e6);
                self.source.part = Some(Part::Window { start_s, end_s });
            }
            _ => {}
        }
    }

    /// About the memory that it takes, without its photo.
    pub fn bytes(&self) -> usize {
        OVERHEAD_BYTES + self.tensors.iter().map(Vec::len).sum::<usize>()
    }
}

impl AsRef<[Vec<u8>]> for Group {
    fn as_ref(&self) -> &[Vec<u8>] {
        &self.tensors
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.inputs.join(", "))?;
        match self.part {
            Some(Part::Row { line }) => write!(formatter, ", line {line}"),
            Some(Part::Window { start_s, end_s }) => write!(formatter, ", {start_s:.2} to {end_s:.2} s"),
            Some(Part::Numbered { frame }) => write!(formatter, ", frame {frame}"),
            None => Ok(()),
        }
    }
}
