//! A file of anchors, and how a model's outputs correct them.

use std::io::Read;

use edgerun_session::{TensorInfo, TensorType};

use crate::file::read_limited;
use crate::values::floats;
use crate::{Error, decode_text, npy};

/// EfficientDet-Lite4 has 77,000 anchors, which take 4 MB as text.
const MAX_FILE_BYTES: usize = 64 << 20;
/// What TensorFlow's Object Detection API divides by. Caffe's and PyTorch's "variances" are their inverses.
const SSD_SCALES: [f32; 4] = [10.0, 10.0, 5.0, 5.0];
/// Anchors are in pixels if a centre lies this far out.
const MAX_FRACTION: f32 = 3.0;

/// The fixed boxes of a detector that has no post-processing in its graph.
#[derive(Clone, Debug)]
pub struct Anchors(Vec<[f32; 4]>);

impl Anchors {
    /// Reads a `.npy` file of floats, or text with an anchor on each line: the two coordinates of its centre, and then
    /// its two sizes. Those may be left out if they are all 1. Either axis may come first.
    pub fn read(file: impl Read) -> Result<Self, Error> {
        let bytes = read_limited(file, MAX_FILE_BYTES)?;
        let rows = if bytes.starts_with(npy::MAGIC) { array_rows(&bytes)? } else { text_rows(&decode_text(&bytes)?)? };
        let anchor = |(number, row): (usize, &Vec<f32>)| match row[..] {
            _ if row.len() != rows[0].len() || row.iter().any(|value| !value.is_finite()) => Err(number),
            [first, second] => Ok([first, second, 1.0, 1.0]),
            [first, second, third, fourth] => Ok([first, second, third, fourth]),
            _ => Err(number),
        };
        let anchors = rows.iter().enumerate().map(anchor).collect::<Result<Vec<_>, _>>().map_err(|number| {
            Error::Anchors(format!(
                "anchor {} is {:.40?}, and all need 4 numbers, or all 2",
                number + 1,
                format!("{:?}", rows[number])
            ))
        })?;
        if anchors.is_empty() { Err(Error::Empty) } else { Ok(Self(anchors)) }
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Each as x, y, width and height in fractions of an input of `size`, and the coding that such anchors go with.
    pub(super) fn interpret(&self, size: [u32; 2]) -> (Vec<[f32; 4]>, Coding) {
        // Anchors go through a grid row by row, so the coordinate that changes first is x.
        let start = self.0[0];
        let is_y_first = self.0.iter().find(|anchor| anchor[..2] != start[..2]).is_some_and(|next| next[0] == start[0]);
        let has_sizes = self.0.iter().any(|anchor| anchor[2..] != [1.0, 1.0]);
        let size = size.map(|side| side as f32);
        let are_pixels = self.0.iter().any(|anchor| anchor[0].max(anchor[1]) > MAX_FRACTION);
        let in_fractions = |&[first, second, third, fourth]: &[f32; 4]| {
            let anchor = if is_y_first { [second, first, fourth, third] } else { [first, second, third, fourth] };
            [0, 1, 2, 3]
                .map(|at| if are_pixels && (at < 2 || has_sizes) { anchor[at] / size[at % 2] } else { anchor[at] })
        };
        // BlazeFace corrects its anchors in pixels.
        let scales = if has_sizes { SSD_SCALES } else { [size[0], size[1], size[0], size[1]] };
        (self.0.iter().map(in_fractions).collect(), Coding { is_y_first, scales, has_log_sizes: has_sizes })
    }
}

fn array_rows(file: &[u8]) -> Result<Vec<Vec<f32>>, Error> {
    let layout = npy::Layout::parse(file, &TensorInfo::new("anchors", TensorType::Float32, &[], None))?;
    let values = floats(&layout.array, &npy::decode(file, &layout.array)?);
    let width = layout.array.shape.last().copied().unwrap_or(1).max(1);
    Ok(values.chunks(width).map(Vec::from).collect())
}

/// Lines above the first anchor are taken for headings.
fn text_rows(text: &str) -> Result<Vec<Vec<f32>>, Error> {
    let mut rows = Vec::new();
    for (number, line) in text.lines().enumerate() {
        let line = line.split('#').next().unwrap_or_default();
        // Between semicolons or tabs, a comma marks the decimals.
        let line = line.replace(',', if line.contains([';', '\t']) && !line.contains('.') { "." } else { " " });
        let cells = line.split(|letter: char| letter.is_whitespace() || ";[]\"".contains(letter));
        let cells = Vec::from_iter(cells.filter(|cell| !cell.is_empty()));
        let is_heading = rows.is_empty() && cells.iter().filter(|cell| cell.parse::<f32>().is_ok()).count() < 2;
        match cells.iter().map(|cell| cell.parse()).collect::<Result<Vec<f32>, _>>() {
            Ok(row) if row.is_empty() => {}
            Ok(row) => rows.push(row),
            Err(_) if is_heading => check_headings(&cells)?,
            Err(_) => return Err(Error::Anchors(format!("line {} is not numbers", number + 1))),
        }
    }
    if rows.is_empty() && !text.trim().is_empty() { Err(Error::NoRows) } else { Ok(rows) }
}

/// Refuses columns that are named in another order than the one in which they are read.
fn check_headings(headings: &[&str]) -> Result<(), Error> {
    let axis_of_size = |heading: &&str| match &*heading.to_lowercase() {
        "w" | "width" => Some('x'),
        "h" | "height" => Some('y'),
        _ => None,
    };
    let [first, second, third, _] = headings else { return Ok(()) };
    let has_size_first = [first, second].into_iter().any(|heading| axis_of_size(heading).is_some());
    let has_crossed_axes = axis_of_size(third)
        .is_some_and(|axis| !first.to_lowercase().contains(axis) && second.to_lowercase().contains(axis));
    let has_corners = headings.iter().any(|heading| heading.to_lowercase().ends_with("min"));
    if has_size_first || has_crossed_axes || has_corners {
        let needed = "they must be the centre's x and y and then the width and height, or y, x, height and width";
        return Err(Error::Anchors(format!("its columns are {:.80?}, and {needed}", headings.join(", "))));
    }
    Ok(())
}

/// How a row of corrections applies to an anchor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Coding {
    /// Whether each pair in a row has y, or the height, first.
    pub(super) is_y_first: bool,
    /// What the corrections of x, y, the width and the height are divided by.
    pub(super) scales: [f32; 4],
    pub(super) has_log_sizes: bool,
}

impl Coding {
    /// The centre or a keypoint that `pair` stands for.
    pub(super) fn place(&self, anchor: [f32; 4], pair: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| anchor[axis] + self.along(axis, pair) / self.scales[axis] * anchor[axis + 2])
    }

    pub(super) fn size(&self, anchor: [f32; 4], pair: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| {
            let factor = self.along(axis, pair) / self.scales[axis + 2];
            anchor[axis + 2] * if self.has_log_sizes { factor.exp() } else { factor }
        })
    }

    fn along(&self, axis: usize, pair: [f32; 2]) -> f32 {
        pair[axis ^ usize::from(self.is_y_first)]
    }
}
