//! Operators that make a tensor out of shapes and single values.

use edgerun_kernels::reference::movement;
use edgerun_kernels::{Input, MAX_RANK, Unaligned};

use super::movement::{FILL as FILL_KERNEL, Fill};
use super::prelude::*;
use crate::shape::{axis, product};

/// An operator that is computed at load from the shape of its input, whatever its values.
const fn of_shape(lower: fn(&mut Lowering) -> Result<()>) -> Implementation {
    const KERNELS: &[Kernel] = &[Kernel::new("shape", write_numbers)];
    Implementation::new(lower, KERNELS)
}

operation! {
    /// Writes as many of `numbers` as the output has elements, each in `width` bytes.
    struct Numbers {
        writes { output: Operand }
        parameters { numbers: [u32; MAX_RANK], width: u32 }
    }
}

fn write_numbers(call: Call) -> Outcome {
    let Numbers { output, numbers, width } = call.operation();
    let (_, [output]) = call.open([output]);
    for (element, number) in output.chunks_exact_mut(width as usize).zip(numbers) {
        element.copy_from_slice(&u64::from(number).to_le_bytes()[..width as usize]);
    }
    DONE
}

fn emit_numbers(op: &mut Lowering, shape: Shape, numbers: &[u32]) -> Result<()> {
    op.fold_from_shapes();
    if numbers.is_empty() {
        return op.empty_output(0, Shape::new([0])?);
    }
    let output = op.output(0, shape)?.indices()?;
    let padded: [u32; MAX_RANK] = core::array::from_fn(|index| numbers.get(index).copied().unwrap_or(0));
    op.emit(REFERENCE, &Numbers { output: output.operand, numbers: padded, width: output.width() })
}

pub(super) const SHAPE: Implementation = of_shape(|op| {
    let shape = op.packed_input(0)?.shape;
    emit_numbers(op, Shape::new([shape.len() as u32])?, &shape)
});

pub(super) const RANK: Implementation = of_shape(|op| {
    let rank = op.packed_input(0)?.shape.len();
    emit_numbers(op, Shape::default(), &[rank as u32])
});

pub(super) const FILL: Implementation = Implementation::new(lower_fill, &[FILL_KERNEL]);

fn lower_fill(op: &mut Lowering) -> Result<()> {
    let shape = Shape::from_signed(op.ints(0)?.iter().copied())?;
    let value = op.input(1)?.scalar()?;
    let output = op.output_like(0, &value, shape)?;
    op.emit(REFERENCE, &Fill::new(Some(value), &output, output.operand)?)
}

pub(super) const ZEROS_LIKE: Implementation = Implementation::new(lower_zeros, &[FILL_KERNEL]);

fn lower_zeros(op: &mut Lowering) -> Result<()> {
    let input = op.input(0)?;
    let output = op.output_like(0, &input, input.shape)?;
    op.emit(REFERENCE, &Fill::new(None, &output, output.operand)?)
}

pub(super) const ONE_HOT: Implementation = Implementation::new(
    lower_one_hot,
    &[FILL_KERNEL, Kernel::new("one hot", run_mark::<i32>), Kernel::new("one hot", run_mark::<i64>)],
);

/// The positions of its further kernels.
const MARK_INT32: u8 = 1;
const MARK_INT64: u8 = 2;

operation! {
    /// Writes `on` at each of `indices`, along an axis of length `depth` that has `inner` elements within it.
    struct Mark {
        reads { indices: Operand, on: Operand }
        writes { output: Operand }
        parameters { depth: u32, inner: u32 }
    }
}

fn lower_one_hot(op: &mut Lowering) -> Result<()> {
    let indices = op.input(0)?.indices()?;
    let depth = Shape::from_signed([op.int(1)?])?[0];
    let on = op.input(2)?.scalar()?;
    let off = op.input(3)?.of_type(on.element)?.scalar()?;
    let axis = axis(op.options::<options::OneHot>()?.axis.into(), indices.shape.len() + 1)?;
    let output = op.output_like(0, &on, indices.shape.with_axis(axis, depth)?)?;
    op.emit(REFERENCE, &Fill::new(Some(off), &output, output.operand)?)?;
    let kernel = if indices.element == TensorType::Int32 { MARK_INT32 } else { MARK_INT64 };
    let inner = product(&indices.shape[axis..]);
    op.emit(kernel, &Mark { indices: indices.operand, on: on.operand, output: output.operand, depth, inner })
}

fn run_mark<I: Pod + Into<i64>>(call: Call) -> Outcome {
    let Mark { indices, on, output, depth, inner } = call.operation();
    let (reads, [output]) = call.open([output]);
    movement::mark::<I>([depth, inner], reads.get(indices), reads.bytes(on), output);
    DONE
}

/// A number that RANGE counts in.
pub(super) trait Counter: Element {
    /// The number of steps of `delta` from `start` that stay short of `limit`, unless they never reach it.
    fn count(start: Self, limit: Self, delta: Self) -> Option<u32>;
    fn plus(self, delta: Self) -> Self;
}

impl Counter for f32 {
    fn count(start: Self, limit: Self, delta: Self) -> Option<u32> {
        Some(libm::ceilf((limit - start) / delta))
            .filter(|count| (0.0..Self::INFINITY).contains(count))
            .map(|count| count as u32)
    }

    fn plus(self, delta: Self) -> Self {
        self + delta
    }
}

macro_rules! counters {
    ($($type:ty),*) => {$(
        impl Counter for $type {
            fn count(start: Self, limit: Self, delta: Self) -> Option<u32> {
                let arrives = delta > 0 && start <= limit || delta < 0 && start >= limit;
                let steps = || u64::from(start.abs_diff(limit).div_ceil(delta.unsigned_abs()));
                arrives.then(|| steps().min(u32::MAX.into()) as u32)
            }

            fn plus(self, delta: Self) -> Self {
                self.wrapping_add(delta)
            }
        }
    )*};
}
counters!(i32, i64);

pub(super) const fn range<T: Counter>() -> Implementation {
    Implementation::new(lower_range::<T>, const { &[Kernel::new("range", run_range::<T>)] })
}

operation! {
    struct Range<T> {
        writes { output: Operand }
        parameters { start: T, delta: T }
    }
}

fn run_range<T: Counter>(call: Call) -> Outcome {
    let Range { output, start, delta } = call.operation::<Range<Unaligned<T>>>();
    let (_, [output]) = call.open([output]);
    let mut next = start.get();
    for element in typed::<T>(output) {
        *element = next;
        next = next.plus(delta.get());
    }
    DONE
}

fn lower_range<T: Counter>(op: &mut Lowering) -> Result<()> {
    let mut known = |position| {
        let value = op.input(position)?.of_type(T::TYPE)?.scalar()?;
        op.known_bytes(&value).map(bytemuck::pod_read_unaligned::<T>)
    };
    let start = known(0)?;
    let limit = known(1)?;
    let delta = known(2)?;
    match T::count(start, limit, delta).ok_or(Problem::Invalid("the range's steps never reach its limit"))? {
        0 => op.empty_output(0, Shape::new([0])?),
        count => {
            let output = op.output(0, Shape::new([count])?)?.of_type(T::TYPE)?;
            let [start, delta] = [start, delta].map(bytemuck::cast::<T, Unaligned<T>>);
            op.emit(REFERENCE, &Range { output: output.operand, start, delta })
        }
    }
}

pub(super) const fn broadcast_args<T: Element + PartialEq + From<i32>>() -> Implementation {
    let kernels = const { &[Kernel::new("broadcast args", run_broadcast_args::<T>)] };
    Implementation::new(|op| lower_broadcast_args(op, T::TYPE), kernels)
}

operation! {
    /// Finds the shape that two shapes broadcast to. One that is absent is a scalar's.
    struct BroadcastShapes {
        reads { shapes: [Operand; 2] }
        writes { output: Operand }
    }
}

fn run_broadcast_args<T: Element + PartialEq + From<i32>>(call: Call) -> Outcome {
    let BroadcastShapes { shapes, output } = call.operation();
    let (reads, [output]) = call.open([output]);
    let one = T::from(1);
    let shapes = shapes.map(|shape| reads.get::<T>(shape));
    for (from_end, result) in typed::<T>(output).iter_mut().rev().enumerate() {
        let [left, right] =
            shapes.map(|sizes: Input<T>| sizes.iter().nth_back(from_end).map_or(one, |size| size.get()));
        ensure(left == one || right == one || left == right, Problem::Invalid("the shapes do not broadcast"))?;
        *result = if left == one { right } else { left };
    }
    DONE
}

fn lower_broadcast_args(op: &mut Lowering, element: TensorType) -> Result<()> {
    let mut reads = [Operand::EMPTY; 2];
    let mut rank = 0;
    for (position, read) in reads.iter_mut().enumerate() {
        if !op.is_empty(position) {
            let list = op.input(position)?.of_type(element)?;
            *read = list.operand;
            rank = rank.max(list.dimensions::<1>()?[0]);
        }
    }
    if rank == 0 {
        return op.empty_output(0, Shape::new([0])?);
    }
    let output = op.output(0, Shape::new([rank])?)?.of_type(element)?;
    op.emit(REFERENCE, &BroadcastShapes { shapes: reads, output: output.operand })
}
