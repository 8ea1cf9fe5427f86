//! STABLEHLO_GATHER and STABLEHLO_SCATTER. Both pair slices of an operand, which indices place, with the parts of a
//! second tensor: the result, or the updates. The names are those of the StableHLO specification.

use edgerun_kernels::{MAX_RANK, Walk};
use edgerun_model::Vector;

use super::combine::{Combine, Function};
use crate::lower::Ints;
use crate::ops::indices::Indices;
use crate::ops::movement::{CopyWhole, copy_whole};
use crate::ops::prelude::*;
use crate::shape::{axis, axis_set};

const BAD_AXES: Problem = Problem::Invalid("its dimension numbers do not fit its tensors");

/// An operator's dimension numbers.
struct Numbers<'a> {
    /// The axes of the second tensor that run within a slice.
    window_axes: Vector<'a, i64>,
    /// The axes of the operand that a slice lacks.
    collapsed_axes: Vector<'a, i64>,
    /// The operand's axis for each component of an index.
    indexed_axes: Vector<'a, i64>,
    /// The axis of the indices that those components run along.
    index_axis: i64,
}

/// Where the slices are.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slices {
    /// Over the slices: in the indices, and in the second tensor.
    batches: Walk,
    /// Over one slice: in the operand, and in the second tensor.
    window: Walk,
    index_width: u32,
    /// The number of components in an index, and the distance between them.
    components: u32,
    component_stride: u32,
    /// For each component, the last place where a slice can start, and the operand's stride.
    last_starts: [u32; MAX_RANK],
    strides: [u32; MAX_RANK],
}

impl Numbers<'_> {
    /// The slices of `sizes` in `operand`, and the shape of the second tensor.
    fn slices(&self, operand: &Value, indices: &Value, sizes: &Shape) -> Result<(Slices, Shape)> {
        let fits =
            sizes.len() == operand.shape.len() && sizes.iter().zip(&*operand.shape).all(|(size, whole)| size <= whole);
        let index_axis = axis(self.index_axis, indices.shape.len() + 1)?;
        let components = indices.shape.get(index_axis).copied().unwrap_or(1);
        ensure(fits && self.indexed_axes.len() == components as usize && components as usize <= MAX_RANK, BAD_AXES)?;
        let is_collapsed = axis_set(&Ints::new(self.collapsed_axes.iter())?, sizes.len())?;
        let mut window_axes = (0..sizes.len()).filter(|&axis| !is_collapsed(axis));
        let mut batch_axes = (0..indices.shape.len()).filter(|&axis| axis != index_axis);
        let rank = window_axes.clone().count() + batch_axes.clone().count();
        let is_window = axis_set(&Ints::new(self.window_axes.iter())?, rank)?;

        // Each axis of the second tensor is one of the operand's, or one of the indices'.
        let mut shape = Shape::default();
        let mut source_strides = [0; 2 * MAX_RANK];
        for (own, stride) in source_strides.iter_mut().enumerate().take(rank) {
            let (source, sizes, strides) = match is_window(own) {
                true => (window_axes.next(), sizes, operand.shape.strides()),
                false => (batch_axes.next(), &indices.shape, indices.shape.strides()),
            };
            shape.push(sizes[source.ok_or(BAD_AXES)?])?;
            *stride = strides[source.ok_or(BAD_AXES)?];
        }
        ensure((1..1 << 30).contains(&shape.count()), BAD_AXES)?;
        let walk = |in_window: bool| {
            let axes = (0..rank).filter(|&own| is_window(own) == in_window);
            Walk::new([0, 0], axes.map(|own| (shape[own], [source_strides[own], shape.strides()[own]])))
        };
        let mut slices = Slices {
            batches: walk(false),
            window: walk(true),
            index_width: indices.indices()?.width(),
            components,
            component_stride: indices.shape.strides().get(index_axis).map_or(1, |&stride| stride as u32),
            ..Slices::zeroed()
        };
        let mut seen = 0u32;
        for (component, indexed) in self.indexed_axes.iter().enumerate() {
            let indexed = axis(indexed, sizes.len())?;
            ensure(seen >> indexed & 1 == 0 && sizes[indexed] > 0, BAD_AXES)?;
            seen |= 1 << indexed;
            slices.last_starts[component] = operand.shape[indexed] - sizes[indexed];
            slices.strides[component] = operand.shape.strides()[indexed] as u32;
        }
        Ok((slices, shape))
    }
}

impl Slices {
    /// Shows `visit` each run of elements: where it is in the operand and in the second tensor, and its length. A slice
    /// that would reach outside the operand is moved inside if it `clamps`, and is otherwise left out.
    fn for_each_run(&self, indices: &[u8], clamps: bool, visit: &mut dyn FnMut([usize; 2], usize)) {
        let indices = Indices::new(indices, self.index_width);
        self.batches.for_each(|[first, second_start]| {
            let mut start = 0;
            for component in 0..self.components as usize {
                let index = indices.get(first + component * self.component_stride as usize);
                let clamped = index.clamp(0, self.last_starts[component].into());
                if clamped != index && !clamps {
                    return;
                }
                start += clamped as u32 * self.strides[component];
            }
            let window = Walk { start: [start, second_start as u32], ..self.window };
            match window.row_strides() {
                [1, 1] => window.rows().for_each(|at| visit(at, window.row_length())),
                _ => window.for_each(|at| visit(at, 1)),
            }
        });
    }
}

operation! {
    /// Combines parts of `source` into `output`. One of the two is the operand.
    struct MoveSlices {
        reads { source: Operand, indices: Operand }
        writes { output: Operand }
        parameters { slices: Slices, combine: Combine }
    }
}

fn run<const GATHERS: bool>(call: Call) -> Outcome {
    let MoveSlices { source, indices, output, slices, combine } = call.operation();
    let (reads, [output]) = call.open([output]);
    let source = reads.bytes(source);
    let width = combine.width as usize;
    slices.for_each_run(reads.bytes(indices), GATHERS, &mut |[in_operand, in_second], length| {
        let [from, to] = if GATHERS { [in_operand, in_second] } else { [in_second, in_operand] };
        combine.apply(&mut output[to * width..][..length * width], &source[from * width..][..length * width]);
    });
    DONE
}

pub(super) const GATHER: Implementation = Implementation::new(lower_gather, &[Kernel::new("gather", run::<true>)]);

fn lower_gather(op: &mut Lowering) -> Result<()> {
    let options: options::StablehloGather = op.options()?;
    let operand = op.input(0)?;
    let indices = op.input(1)?;
    let numbers = Numbers {
        window_axes: options.offset_dims,
        collapsed_axes: options.collapsed_slice_dims,
        indexed_axes: options.start_index_map,
        index_axis: options.index_vector_dim,
    };
    let (slices, shape) = numbers.slices(&operand, &indices, &Shape::from_signed(options.slice_sizes.iter())?)?;
    let output = op.output_like(0, &operand, shape)?;
    let combine = Combine::new(Function::Replace, &output)?;
    op.emit(
        REFERENCE,
        &MoveSlices { source: operand.operand, indices: indices.operand, output: output.operand, slices, combine },
    )
}

pub(super) const SCATTER: Implementation =
    Implementation::new(lower_scatter, &[Kernel::new("copy", copy_whole), Kernel::new("scatter", run::<false>)]);

fn lower_scatter(op: &mut Lowering) -> Result<()> {
    const UPDATE: u8 = 1;
    let options: options::StablehloScatter = op.options()?;
    let operand = op.input(0)?;
    let indices = op.input(1)?;
    let updates = op.input(2)?.of_type(operand.element)?;
    let numbers = Numbers {
        window_axes: options.update_window_dims,
        collapsed_axes: options.inserted_window_dims,
        indexed_axes: options.scatter_dims_to_operand_dims,
        index_axis: options.index_vector_dim,
    };
    // The updates give a slice its sizes.
    let is_inserted = axis_set(&Ints::new(options.inserted_window_dims.iter())?, operand.shape.len())?;
    let mut window_axes = options.update_window_dims.iter();
    let mut sizes = operand.shape;
    for (own, size) in sizes.iter_mut().enumerate() {
        *size = match is_inserted(own) {
            true => 1,
            false => updates.shape[axis(window_axes.next().ok_or(BAD_AXES)?, updates.shape.len())?],
        };
    }
    let (slices, shape) = numbers.slices(&operand, &indices, &sizes)?;
    ensure(shape == updates.shape, updates.wrong_shape("a slice for each index"))?;
    let combine = Combine::new(Function::of_subgraph(op, options.update_subgraph)?, &operand)?;
    let output = op.output_like(0, &operand, operand.shape)?.operand;
    op.add_work(shape.count().into());
    op.emit(REFERENCE, &CopyWhole { input: operand.operand, output })?;
    op.emit(UPDATE, &MoveSlices { source: updates.operand, indices: indices.operand, output, slices, combine })
}
