//! The inputs of one invocation, and where they came from.

use std::fmt;

use edgerun_tasks::{Frame, Input, Origin, Photo};
use serde::Serialize;

#[derive(Default)]
pub struct Group {
    pub tensors: Vec<Vec<u8>>,
    pub source: Source,
    /// Where the photo lies in the input.
    pub frame: Option<Frame>,
    pub photo: Option<Photo>,
}

impl AsRef<[Vec<u8>]> for Group {
    fn as_ref(&self) -> &[Vec<u8>] {
        &self.tensors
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

/// Files that together fill every input. One that holds a single invocation serves all those of the others.
#[derive(Default)]
pub struct FileSet {
    pub names: Vec<String>,
    pub inputs: Vec<Input>,
}

impl FileSet {
    pub fn invocations(&self) -> usize {
        self.inputs.iter().map(Input::invocations).max().unwrap_or(0)
    }

    pub fn into_groups(self) -> impl Iterator<Item = Group> {
        (0..self.invocations()).map(move |number| self.group(number))
    }

    fn group(&self, number: usize) -> Group {
        let mut group = Group::default();
        let mut part = (self.invocations() > 1).then_some(Part::Numbered { frame: number });
        for input in &self.inputs {
            let number = number.min(input.invocations() - 1);
            group.tensors.extend(input.tensors(number).map(Vec::from));
            match input.origin {
                Origin::Picture { frame, ref photo } if group.frame.is_none() => {
                    (group.frame, group.photo) = (Some(frame), photo.clone())
                }
                Origin::Rows(ref lines) => part = Some(Part::Row { line: lines[number] }),
                Origin::Sound { start, hop, window, end } => {
                    let start = start + number as f64 * hop;
                    let [start_s, end_s] =
                        [start, end.min(start + window)].map(|seconds| (seconds * 1e6).round() / 1e6);
                    part = Some(Part::Window { start_s, end_s });
                }
                _ => {}
            }
        }
        Group { source: Source { inputs: self.names.clone(), part }, ..group }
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
