//! Operators that make a tensor out of shapes and single values.

use bytemuck::Pod;
use edgerun_kernels::reference::movement;
use edgerun_kernels::{Input, MAX_RANK, Unaligned};

use super::movement::{emit_fill, run_fill};
use super::prelude::*;
use crate::shape::{axis, product};

/// An operator that is computed at load from the shape of its input, whatever its values.
const fn of_shape(lower: fn(&mut Node) -> Result<()>) -> Implementation {
    implementation!(lower; "shape" => |mut call| {
        let (numbers, width) = (call.parameter::<[u32; MAX_RANK]>(), *call.parameter::<u32>() as usize);
        let (_, [output]) = call.open();
        for (slot, &number) in output.chunks_exact_mut(width).zip(numbers) {
            slot.copy_from_slice(&u64::from(number).to_le_bytes()[..width]);
        }
        DONE
    })
}

fn emit_numbers(node: &mut Node, shape: Shape, numbers: &[u32]) -> Result<()> {
    node.set_folded(true);
    if numbers.is_empty() {
        return node.empty_output(0);
    }
    let output = node.output(0, shape)?.indices()?;
    let padded: [u32; MAX_RANK] = core::array::from_fn(|index| numbers.get(index).copied().unwrap_or(0));
    node.emit(REFERENCE, &[bytes_of(&padded), bytes_of(&output.width())], &[], &[output.operand])
}

pub(super) const SHAPE: Implementation = of_shape(|node| {
    let shape = node.packed_input(0)?.shape;
    emit_numbers(node, Shape::new([shape.len() as u32])?, &shape)
});

pub(super) const RANK: Implementation = of_shape(|node| {
    let rank = node.packed_input(0)?.shape.len();
    emit_numbers(node, Shape::default(), &[rank as u32])
});

pub(super) const FILL: Implementation = implementation!(|node| {
    let (shape, value) = (Shape::from_signed(node.ints(0)?.iter().copied())?, node.input(1)?.scalar()?);
    let output = node.output_like(0, &value, shape)?;
    emit_fill(node, REFERENCE, Some(value), &output, output.operand)
}; "fill" => run_fill => Form::Fill);

pub(super) const ZEROS_LIKE: Implementation = implementation!(|node| {
    let input = node.input(0)?;
    let output = node.output_like(0, &input, input.shape)?;
    emit_fill(node, REFERENCE, None, &output, output.operand)
}; "fill" => run_fill => Form::Fill);

pub(super) const ONE_HOT: Implementation = implementation!(lower_one_hot; "fill" => run_fill => Form::Fill, "one hot" => run_mark::<i32>, "one hot" => run_mark::<i64>);

fn lower_one_hot(node: &mut Node) -> Result<()> {
    let (indices, depth, on) =
        (node.input(0)?.indices()?, Shape::from_signed([node.int(1)?])?[0], node.input(2)?.scalar()?);
    let off = node.input(3)?.of_type(on.element)?.scalar()?;
    let axis = axis(node.operator.options::<options::OneHot>()?.axis.into(), indices.shape.len() + 1)?;
    let output = node.output_like(0, &on, indices.shape.with_axis(axis, depth)?)?;
    emit_fill(node, REFERENCE, Some(off), &output, output.operand)?;
    let (kernel, shape) =
        (if indices.element == TensorType::Int32 { 1 } else { 2 }, [depth, product(&indices.shape[axis..])]);
    node.emit(kernel, &[bytes_of(&shape)], &[indices.operand, on.operand], &[output.operand])
}

fn run_mark<I: Pod + Into<i64>>(mut call: Call) -> Outcome {
    let shape = *call.parameter();
    let (reads, [output]) = call.open();
    movement::mark::<I>(shape, reads.get(0), reads.bytes(1), output);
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
                arrives.then(|| u64::from(start.abs_diff(limit).div_ceil(delta.unsigned_abs())).min(u32::MAX.into()) as u32)
            }

            fn plus(self, delta: Self) -> Self {
                self.wrapping_add(delta)
            }
        }
    )*};
}
counters!(i32, i64);

pub(super) const fn range<T: Counter>() -> Implementation {
    implementation!(lower_range::<T>; "range" => |mut call| {
        let [mut next, delta] = call.parameter::<Unaligned<[T; 2]>>().get();
        let (_, [output]) = call.open();
        typed::<T>(output).fill_with(|| {
            let after = next.plus(delta);
            core::mem::replace(&mut next, after)
        });
        DONE
    })
}

fn lower_range<T: Counter>(node: &mut Node) -> Result<()> {
    let mut known = |position| {
        let value = node.input(position)?.of_type(T::TYPE)?.scalar()?;
        node.known_bytes(&value).map(bytemuck::pod_read_unaligned::<T>)
    };
    let (start, limit, delta) = (known(0)?, known(1)?, known(2)?);
    match T::count(start, limit, delta).ok_or(Problem::Invalid("the range's steps never reach its limit"))? {
        0 => node.empty_output(0),
        count => {
            let output = node.output(0, Shape::new([count])?)?.of_type(T::TYPE)?;
            node.emit(REFERENCE, &[bytes_of(&[start, delta])], &[], &[output.operand])
        }
    }
}

pub(super) const fn broadcast_args<T: Element + PartialEq + From<i32>>() -> Implementation {
    implementation!(|node| lower_broadcast_args(node, T::TYPE); "broadcast args" => |call| {
        let (reads, [output]) = call.open();
        let (one, lists) = (T::from(1), [0, 1].map(|position| reads.get::<T>(position)));
        for (from_end, result) in typed::<T>(output).iter_mut().rev().enumerate() {
            let [left, right] =
                lists.map(|list: Input<T>| list.iter().nth_back(from_end).map_or(one, |size| size.get()));
            ensure(left == one || right == one || left == right, Problem::Invalid("the shapes do not broadcast"))?;
            *result = if left == one { right } else { left };
        }
        DONE
    })
}

fn lower_broadcast_args(node: &mut Node, element: TensorType) -> Result<()> {
    let (mut reads, mut rank) = ([Operand::EMPTY; 2], 0);
    for (position, read) in reads.iter_mut().enumerate() {
        if !node.is_empty(position) {
            let list = node.input(position)?.of_type(element)?;
            (*read, rank) = (list.operand, rank.max(list.dimensions::<1>()?[0]));
        }
    }
    if rank == 0 {
        return node.empty_output(0);
    }
    let output = node.output(0, Shape::new([rank])?)?.of_type(element)?;
    node.emit(REFERENCE, &[], &reads, &[output.operand])
}
