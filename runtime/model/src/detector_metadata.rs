//! What MediaPipe's object detectors keep in their metadata: their anchors, and how the outputs correct those.

use crate::Error;
use crate::flatbuffer::{Table, Tables};

/// MediaPipe's `ObjectDetectorOptions`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DetectorMetadata<'a> {
    anchors: Tables<'a>,
    /// What the corrections of x, y, the width and the height are divided by.
    pub scales: [f32; 4],
    /// Whether the corrections of the sizes are logarithms.
    pub has_log_sizes: bool,
    /// Whether the scores still need a sigmoid.
    pub has_logits: bool,
}

impl<'a> DetectorMetadata<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let options = Table::root(bytes)?;
        let fixed_anchors = options.table(1)?.unwrap_or_default().table(0)?.unwrap_or_default();
        let decoding = options.table(2)?.unwrap_or_default();
        Ok(Self {
            anchors: fixed_anchors.tables(0)?,
            scales: four_floats(&decoding, 6)?,
            has_log_sizes: decoding.scalar(10, false)?,
            has_logits: decoding.scalar(11, false)?,
        })
    }

    /// The x and y of each anchor's centre, and its width and height, as fractions of the input.
    pub fn anchors(&self) -> impl Iterator<Item = Result<[f32; 4], Error>> {
        (0..self.anchors.len()).map(|index| four_floats(&self.anchors.get(index, "anchor")?, 0))
    }
}

fn four_floats(table: &Table, first_field: usize) -> Result<[f32; 4], Error> {
    let float = |offset: usize| table.scalar(first_field + offset, 0.0);
    Ok([float(0)?, float(1)?, float(2)?, float(3)?])
}
