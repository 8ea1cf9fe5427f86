//! The geometry that convolutions and pools share.

use edgerun_kernels::{Axis, Window};

use super::prelude::*;

/// A window's settings, each for the height and then the width.
pub(super) struct Settings {
    pub(super) padding: u8,
    pub(super) size: [i64; 2],
    pub(super) stride: [i32; 2],
    pub(super) dilation: [i32; 2],
}

impl Settings {
    /// The window over `input`, and the input's channels.
    pub(super) fn over(&self, input: &Value) -> Result<(Window, u32)> {
        let [batches, height, width, channels] = input.dimensions()?;
        let rows = self.axis(0, height)?;
        let columns = self.axis(1, width)?;
        ensure(rows.output > 0 && columns.output > 0, input.wrong_shape("room for one window"))?;
        ensure(u64::from(rows.size) * u64::from(columns.size) < 1 << 31, Problem::TooLarge)?;
        Ok((Window { batches, rows, columns }, channels))
    }

    /// A transposed convolution has the padding of the ordinary one that leads from its output back to its input.
    pub(super) fn transposed_axis(&self, index: usize, input: u32, output: u32) -> Result<Axis> {
        let ordinary = self.axis(index, output)?;
        Ok(Axis { input, output, padding: if self.padding == 0 { ordinary.padding } else { 0 }, ..ordinary })
    }

    pub(super) fn axis(&self, index: usize, input: u32) -> Result<Axis> {
        let positive = |name, value: i64| {
            u32::try_from(value).ok().filter(|&value| value > 0).ok_or(Problem::Option { name, value })
        };
        let mut axis = Axis {
            size: positive("window size", self.size[index])?,
            stride: positive("stride", self.stride[index].into())?,
            dilation: positive("dilation", self.dilation[index].into())?,
            ..Axis::pointwise(input)
        };
        axis.output = match self.padding {
            0 => input.div_ceil(axis.stride),
            1 => u64::from(input).checked_sub(axis.span(1)).map_or(0, |spare| spare as u32 / axis.stride + 1),
            other => return Err(Problem::Option { name: "padding", value: other.into() }),
        };
        let span = i32::try_from(axis.span(axis.output)).map_err(|_| Problem::TooLarge)?;
        axis.padding = (span as u32).saturating_sub(input) / 2;
        Ok(axis)
    }
}

pub(super) fn output_shape(window: &Window, channels: u32) -> Result<Shape> {
    Shape::new([window.batches, window.rows.output, window.columns.output, channels])
}
