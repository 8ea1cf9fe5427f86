//! Outputs whose shapes depend on the data.

use std::ops::Range;

use edgerun_core::host::CompiledModel;

use crate::TensorInfo;

/// Where in a workspace an invocation leaves the real sizes of one output.
#[derive(Clone)]
pub(crate) struct OpenSizes {
    output: usize,
    place: Range<usize>,
}

impl OpenSizes {
    /// Those of `compiled`. Each such output gets the largest shape that it can have, and those axes are marked as free.
    pub(crate) fn list(compiled: &CompiledModel, outputs: &mut [TensorInfo]) -> Vec<Self> {
        let open = outputs.iter_mut().enumerate().filter_map(|(position, output)| {
            let (limits, place) = compiled.open_sizes(position)?;
            output.shape = limits.iter().map(|&[_, most]| most as usize).collect();
            let is_free = |axis: &usize| limits[*axis][0] < limits[*axis][1] || output.free_axes.contains(axis);
            output.free_axes = (0..limits.len()).filter(is_free).collect();
            output.is_sized_by_data = true;
            Some(Self { output: position, place })
        });
        open.collect()
    }

    /// Gives its output the shape that the last invocation found.
    pub(crate) fn apply(&self, workspace: &[u8], outputs: &mut [TensorInfo]) {
        for (size, real) in outputs[self.output].shape.iter_mut().zip(workspace[self.place.clone()].as_chunks().0) {
            *size = u32::from_le_bytes(*real) as usize;
        }
    }
}
