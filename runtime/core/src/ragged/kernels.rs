//! The steps that work out real sizes, and that move the elements within them.

use edgerun_kernels::MAX_RANK;
use edgerun_kernels::reference::movement::BadIndex;

use super::{moving, padded, sources};
use crate::Shape;
use crate::error::{Problem, ensure};
use crate::ops::indices::Indices;
use crate::plan::{Call, Flow, Operand, Outcome, Reads, operation};

pub(super) const MISMATCH: Problem = Problem::Invalid("the sizes that the data gives its tensors do not fit together");

macro_rules! kernels {
    ($($name:ident => $run:expr,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Kernel {
            $($name,)*
        }

        /// In the order of [`Kernel`].
        pub(crate) const KERNELS: &[fn(Call) -> Outcome] = &[$($run,)*];
    };
}

kernels! {
    Take => run_take,
    Calculate => run_calculate,
    Arrange => run_arrange,
    Fill => crate::ops::FILL.run,
    Cast => crate::ops::ANY_TYPES.run,
    Cut => moving::run_cut,
    CheckIndices => padded::run_check,
    Sizes => sources::run_sizes,
    Where => sources::run_where,
    Unique => sources::run_unique,
    Range => sources::run_range,
}

/// The size at `place`, or `fixed` if it has none.
pub(super) fn size_at<const N: usize>(reads: &Reads<N>, place: Operand, fixed: u32) -> u32 {
    reads.get::<u32>(place).first().map_or(fixed, |size| size.get())
}

/// Writes `size` to its `place`. Rooms are planned by the `limits`, so every size passes through this check.
pub(super) fn store(size: i64, [least, most]: [u32; 2], place: &mut [u8]) -> Outcome {
    ensure((least.into()..=most.into()).contains(&size), MISMATCH)?;
    place.copy_from_slice(&(size as u32).to_le_bytes());
    Ok(Flow::Next)
}

operation! {
    /// Makes an element of an integer tensor a size.
    pub(super) struct Take {
        reads { list: Operand }
        writes { size: Operand }
        parameters { index: u32, width: u32, limits: [u32; 2] }
    }
}

fn run_take(call: Call) -> Outcome {
    let Take { list, size, index, width, limits } = call.operation();
    let (reads, [size]) = call.open([size]);
    store(Indices::new(reads.bytes(list), width).get(index as usize), limits, size)
}

/// How two sizes give a third.
#[derive(Clone, Copy)]
pub(super) enum Calculation {
    Sum,
    Product,
    /// Without a remainder.
    Quotient,
    /// Both, which must be the same.
    Equal,
    /// The same, or the other if one is 1.
    Broadcast,
    /// The first, which must not pass the second.
    AtMost,
}

impl Calculation {
    const ALL: [Self; 6] = [Self::Sum, Self::Product, Self::Quotient, Self::Equal, Self::Broadcast, Self::AtMost];

    fn apply(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Sum => Some(a + b),
            Self::Product => a.checked_mul(b),
            Self::Quotient => (a % b.max(1) == 0).then_some(a / b.max(1)),
            Self::Broadcast if a == 1 => Some(b),
            Self::Broadcast if b == 1 => Some(a),
            Self::Equal | Self::Broadcast => (a == b).then_some(a),
            Self::AtMost => (a <= b).then_some(a),
        }
    }
}

operation! {
    pub(super) struct Calculate {
        reads { places: [Operand; 2] }
        writes { result: Operand }
        parameters { fixed: [u32; 2], calculation: u32, limits: [u32; 2] }
    }
}

fn run_calculate(call: Call) -> Outcome {
    let Calculate { places, result, fixed, calculation, limits } = call.operation();
    let (reads, [result]) = call.open([result]);
    let [a, b] = [0, 1].map(|side| size_at(&reads, places[side], fixed[side]).into());
    store(Calculation::ALL[calculation as usize].apply(a, b).ok_or(MISMATCH)?, limits, result)
}

operation! {
    /// The one copy between ragged values. A count above the input's size repeats the input.
    pub(super) struct Arrange {
        reads {
            input: Operand,
            /// For each axis: the input's size, the start in it, the count, and the start in the output.
            places: [[Operand; MAX_RANK]; 4],
        }
        writes { output: Operand }
        parameters {
            fixed: [[u32; MAX_RANK]; 4],
            steps: [i32; MAX_RANK],
            /// Of the input and of the output.
            rooms: [Shape; 2],
            width: u32,
            /// 1 for a side that has its real elements side by side, whatever its room.
            is_packed: [u32; 2],
        }
    }
}

/// One axis of an [`Arrange`].
#[derive(Clone, Copy, Default)]
struct Axis {
    size: usize,
    count: usize,
    step: isize,
    /// In the input and in the output. Strides are in bytes.
    starts: [usize; 2],
    strides: [usize; 2],
}

fn run_arrange(call: Call) -> Outcome {
    let copy: Arrange = call.operation();
    let (reads, [output]) = call.open([copy.output]);
    let input = reads.bytes(copy.input);
    let mut axes = [Axis::default(); MAX_RANK];
    let axes = &mut axes[..copy.rooms[0].len()];
    let mut strides = [copy.width as usize; 2];
    for (number, axis) in axes.iter_mut().enumerate().rev() {
        let [size, from, count, to] =
            [0, 1, 2, 3].map(|list| size_at(&reads, copy.places[list][number], copy.fixed[list][number]));
        if count == 0 {
            return Ok(Flow::Next);
        }
        let last = i64::from(from) + i64::from(count.min(size).saturating_sub(1)) * i64::from(copy.steps[number]);
        BadIndex::check(from.into(), size).and(BadIndex::check(last, size))?;
        ensure(size <= copy.rooms[0][number] && to + count <= copy.rooms[1][number], MISMATCH)?;
        let starts = [from as usize, to as usize];
        *axis = Axis { size: size as usize, count: count as usize, step: copy.steps[number] as isize, starts, strides };
        for (side, stride) in strides.iter_mut().enumerate() {
            *stride *= if copy.is_packed[side] == 1 { count } else { copy.rooms[side][number] } as usize;
        }
    }
    ensure(strides[0] <= input.len() && strides[1] <= output.len(), MISMATCH)?;
    copy_block(axes, copy.width as usize, input, output);
    Ok(Flow::Next)
}

fn copy_block(axes: &[Axis], width: usize, input: &[u8], output: &mut [u8]) {
    match *axes {
        [] => output[..width].copy_from_slice(&input[..width]),
        [Axis { size, count, step: 1, starts: [from, to], .. }] if count <= size => {
            output[to * width..][..count * width].copy_from_slice(&input[from * width..][..count * width]);
        }
        [Axis { size, count, step, starts, strides }, ref inner @ ..] => {
            for index in 0..count {
                let from = starts[0].wrapping_add_signed((index % size) as isize * step);
                copy_block(inner, width, &input[from * strides[0]..], &mut output[(starts[1] + index) * strides[1]..]);
            }
        }
    }
}
