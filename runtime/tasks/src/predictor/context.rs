//! Where the inputs of one invocation came from.

use std::fmt;

use serde::Serialize;

use crate::{Frame, Input, Origin, Photo, Scaling};

/// Which part of a file or a stream a prediction is for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Part {
    /// A row of a table.
    #[non_exhaustive]
    Row {
        /// From 1.
        line: u64,
    },
    /// A stretch of sound.
    #[non_exhaustive]
    Window {
        /// In seconds.
        start_s: f64,
        /// In seconds.
        end_s: f64,
    },
    /// A frame of a video or a stream, or an entry of a batch.
    #[non_exhaustive]
    Frame {
        /// From 0.
        #[serde(rename = "frame")]
        number: usize,
        /// The seconds since a video's first frame.
        #[serde(skip_serializing_if = "Option::is_none")]
        time_s: Option<f64>,
        /// How many frames have been dropped so far, if late ones are.
        #[serde(skip_serializing_if = "Option::is_none")]
        dropped: Option<usize>,
    },
}

/// What a prediction needs to know of its inputs. It joins edgerun's own crates, and makes no promise.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// The names of the files.
    pub inputs: Vec<String>,
    /// Which part of them.
    pub part: Option<Part>,
    /// Where the first photo lies in its input.
    pub frame: Option<Frame>,
    /// That photo, to draw on.
    pub photo: Option<Photo>,
    /// How its pixels were scaled.
    pub scaling: Option<Scaling>,
    /// What the user should know about the conversion.
    pub warnings: Vec<String>,
}

fn to_microseconds(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

impl Context {
    /// Takes in one `invocation` of `input`, which fills the next of the model's inputs.
    pub fn add(&mut self, input: &Input, invocation: usize) {
        match input.origin {
            Origin::Picture { frame, ref photo } if self.frame.is_none() => {
                self.frame = Some(frame);
                self.photo.clone_from(photo);
                self.scaling.clone_from(&input.scaling);
            }
            Origin::Rows(ref lines) => self.part = Some(Part::Row { line: lines[invocation] }),
            Origin::Sound { start, hop, window, end } => {
                let start = start + invocation as f64 * hop;
                let [start_s, end_s] = [start, end.min(start + window)].map(to_microseconds);
                self.part = Some(Part::Window { start_s, end_s });
            }
            _ => {}
        }
        if let Some(position) = input.position {
            let time_s = Some(to_microseconds(position.seconds));
            self.part = Some(Part::Frame { number: position.number, time_s, dropped: position.dropped });
        }
    }

    /// Calls it frame `number`, unless it is a part of something already.
    pub fn number(&mut self, number: usize) {
        self.part.get_or_insert(Part::Frame { number, time_s: None, dropped: None });
    }

    pub(super) fn begins_a_sound(&self) -> bool {
        matches!(self.part, Some(Part::Window { start_s: 0.0, .. }))
    }
}

impl fmt::Display for Context {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.inputs.join(", "))?;
        match self.part {
            Some(Part::Row { line }) => write!(formatter, ", line {line}"),
            Some(Part::Window { start_s, end_s }) => write!(formatter, ", {start_s:.2} to {end_s:.2} s"),
            Some(Part::Frame { number, time_s: Some(time), .. }) => {
                write!(formatter, ", frame {number} at {time:.2} s")
            }
            Some(Part::Frame { number, .. }) => write!(formatter, ", frame {number}"),
            None => Ok(()),
        }
    }
}
