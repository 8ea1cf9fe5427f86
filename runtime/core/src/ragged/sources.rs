//! Operators that make a ragged value out of the data, or that tell its sizes.

use alloc::vec;

use edgerun_kernels::MAX_RANK;
use edgerun_model::TensorType;

use super::UNSUPPORTED_INPUT;
use super::build::{Filler, Size, Tensor, lay_out};
use super::kernels::{Kernel, size_at, store};
use super::moving::{list_at, sizes_at};
use super::quantity::Quantity;
use super::tracking;
use crate::Shape;
use crate::error::{Problem, Result, ensure};
use crate::lower::{Lowering, Value};
use crate::ops::indices::Indices;
use crate::ops::operations::Fill;
use crate::plan::{Call, Flow, Operand, Outcome, operation, typed};

/// A count that the next step finds, which is at most `most`.
fn count_up_to(op: &mut Lowering, most: u32) -> Result<Size> {
    let quantity = op.knowledge().between(0, most.into());
    Size::new(op, quantity)
}

/// Writes `value` as an integer that fills `slot`.
fn put(slot: &mut [u8], value: i64) {
    slot.copy_from_slice(&value.to_le_bytes()[..slot.len()]);
}

/// How elements are told apart: by their bits, but for the two zeros of a float.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Keys {
    width: u32,
    is_float: u32,
}

impl Keys {
    fn of(value: &Value) -> Result<Self> {
        use TensorType::{Bool, Float32, Int8, Int16, Int32, Int64, String, Uint8, Uint32};
        let is_known = matches!(value.element, Bool | Float32 | Int8 | Int16 | Int32 | Int64 | String | Uint8 | Uint32);
        ensure(is_known, value.wrong_type("float32, bool or an integer"))?;
        Ok(Self { width: value.width(), is_float: (value.element == Float32).into() })
    }

    fn get(self, bytes: &[u8], position: usize) -> i64 {
        let bits = Indices::new(bytes, self.width).get(position);
        if self.is_float == 1 && f32::from_bits(bits as u32) == 0.0 { 0 } else { bits }
    }
}

operation! {
    /// Lists the positions of the elements that are not zero.
    struct Where {
        reads { input: Operand }
        writes { output: Operand, count: Operand }
        parameters { room: Shape, keys: Keys }
    }
}

pub(super) fn lower_where(op: &mut Lowering) -> Result<()> {
    let input = Tensor::input(op, 0)?;
    // It asks whether the stored value is zero, whatever that stands for.
    let stored = Tensor { value: Value { quantization: Default::default(), ..input.value }, ..input };
    let input = stored.filled_up(op, Filler::Zero)?;
    let count = count_up_to(op, input.shape.count())?;
    let output = Tensor::output(op, 0, vec![count, Size::fixed(input.shape.len() as u32)])?;
    let output = output.value.of_type(TensorType::Int64)?.operand;
    op.emit_ragged(
        Kernel::Where,
        &Where { input: input.operand, output, count: count.place, room: input.shape, keys: Keys::of(&input)? },
    )
}

pub(super) fn run_where(call: Call) -> Outcome {
    let Where { input, output, count, room, keys } = call.operation();
    let (reads, [output, count]) = call.open([output, count]);
    let input = reads.bytes(input);
    let positions = (0..room.count()).filter(|&position| keys.get(input, position as usize) != 0);
    let mut found = 0;
    for (mut position, row) in positions.zip(typed::<i64>(output).chunks_exact_mut(room.len().max(1))) {
        for (index, size) in row.iter_mut().zip(&*room).rev() {
            *index = (position % size).into();
            position /= size;
        }
        found += 1;
    }
    store(found, [0, room.count()], count)
}

operation! {
    /// Lists the different elements as they first come, and gives each element its position in that list.
    struct Unique {
        reads { input: Operand, length: Operand }
        writes { values: Operand, positions: Operand, count: Operand, slots: Operand }
        parameters { fixed_length: u32, keys: Keys, position_width: u32 }
    }
}

pub(super) fn lower_unique(op: &mut Lowering) -> Result<()> {
    let input = Tensor::input(op, 0)?;
    let [room] = input.value.dimensions()?;
    let length = input.sizes[0];
    let count = count_up_to(op, room)?;
    let values = input.output_like(op, vec![count])?.value;
    let positions = Tensor::output(op, 1, vec![length])?.value.indices()?;
    let unique = Unique {
        input: input.value.operand,
        length: length.place,
        values: values.operand,
        positions: positions.operand,
        count: count.place,
        // A hash table that is at most half full.
        slots: op.scratch(2 * u64::from(room) * size_of::<u32>() as u64)?,
        fixed_length: length.limits()[1],
        keys: Keys::of(&input.value)?,
        position_width: positions.width(),
    };
    op.emit_ragged(Kernel::Unique, &unique)
}

pub(super) fn run_unique(call: Call) -> Outcome {
    const FREE: u32 = u32::MAX;
    /// 2^64 over the golden ratio, for Knuth's multiplicative hash.
    const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
    let step: Unique = call.operation();
    let mut stop = call.stop();
    let (reads, [values, positions, count, slots]) = call.open([step.values, step.positions, step.count, step.slots]);
    let input = reads.bytes(step.input);
    let length = size_at(&reads, step.length, step.fixed_length);
    let width = step.keys.width as usize;
    let slots = typed::<u32>(slots);
    slots.fill(FREE);
    let mut found = 0;
    for (at, position) in positions.chunks_exact_mut(step.position_width as usize).take(length as usize).enumerate() {
        let key = step.keys.get(input, at);
        let mut slot = ((key as u64).wrapping_mul(MIXER) >> 32) as usize % slots.len();
        while slots[slot] != FREE && step.keys.get(values, slots[slot] as usize) != key && !stop.is_due_after(1) {
            slot = (slot + 1) % slots.len();
        }
        if slots[slot] == FREE {
            values[found as usize * width..][..width].copy_from_slice(&input[at * width..][..width]);
            slots[slot] = found;
            found += 1;
        }
        put(position, slots[slot].into());
    }
    store(found.into(), [0, length], count)
}

operation! {
    struct Range {
        reads { start: Operand, limit: Operand }
        writes { output: Operand, count: Operand }
        parameters { delta: i32, width: u32, limits: [u32; 2] }
    }
}

/// RANGE of integers, whose step is known at load.
pub(super) fn lower_range(op: &mut Lowering) -> Result<()> {
    ensure(op.input(0)?.element != TensorType::Float32, UNSUPPORTED_INPUT)?;
    let (start, first) = list_at(op, 0)?;
    let (limit, last) = list_at(op, 1)?;
    let ([first], [last]) = (&first[..], &last[..]) else {
        return Err(start.wrong_shape("one element, as must the limit"));
    };
    let value = op.int(2)?;
    let delta = i32::try_from(value).ok().filter(|&delta| delta != 0).ok_or(Problem::Option { name: "step", value })?;
    let known = op.knowledge();
    let distance = if delta > 0 { known.difference(*last, *first) } else { known.difference(*first, *last) };
    let rounded_up = known.sum(distance, Quantity::exactly(value.abs() - 1));
    let count = known.quotient(rounded_up, Quantity::exactly(value.abs()));
    let count = Size::new(op, count)?;
    let output = Tensor::output(op, 0, vec![count])?.value.of_type(start.element)?;
    let range = Range {
        start: start.operand,
        limit: limit.of_type(start.element)?.operand,
        output: output.operand,
        count: count.place,
        delta,
        width: output.width(),
        limits: count.limits(),
    };
    op.emit_ragged(Kernel::Range, &range)
}

pub(super) fn run_range(call: Call) -> Outcome {
    let Range { start, limit, output, count, delta, width, limits } = call.operation();
    let (reads, [output, count]) = call.open([output, count]);
    let [start, limit] = [start, limit].map(|operand| Indices::new(reads.bytes(operand), width).get(0));
    let distance = limit.saturating_sub(start).saturating_mul(delta.signum().into());
    let distance = u64::try_from(distance).map_err(|_| Problem::Invalid("the range's steps never reach its limit"))?;
    for (slot, index) in output.chunks_exact_mut(width as usize).zip(0..) {
        put(slot, start.wrapping_add(index * i64::from(delta)));
    }
    store(distance.div_ceil(delta.unsigned_abs().into()) as i64, limits, count)
}

pub(super) fn lower_fill(op: &mut Lowering) -> Result<()> {
    let sizes = sizes_at(op, 0)?;
    let filler = op.input(1)?.scalar()?;
    let output = Tensor::output(op, 0, sizes)?.value.of_type(filler.element)?;
    op.emit_ragged(Kernel::Fill, &Fill::new(Some(filler), &output, output.operand)?)
}

operation! {
    /// Writes sizes as integers of `width` bytes.
    struct Sizes {
        reads { places: [Operand; MAX_RANK] }
        writes { output: Operand }
        parameters { fixed: [u32; MAX_RANK], width: u32 }
    }
}

pub(super) fn emit_sizes(op: &mut Lowering, sizes: &[Size], output: Operand, width: u32) -> Result<()> {
    let (places, fixed) = lay_out(sizes, 1);
    op.emit_ragged(Kernel::Sizes, &Sizes { places, output, fixed, width })
}

pub(super) fn run_sizes(call: Call) -> Outcome {
    let Sizes { places, output, fixed, width } = call.operation();
    let (reads, [output]) = call.open([output]);
    for (slot, (place, fixed)) in output.chunks_exact_mut(width as usize).zip(places.into_iter().zip(fixed)) {
        put(slot, size_at(&reads, place, fixed).into());
    }
    Ok(Flow::Next)
}

pub(super) fn lower_shape(op: &mut Lowering) -> Result<()> {
    let sizes = Tensor::input(op, 0)?.sizes;
    let output = op.output(0, Shape::new([sizes.len() as u32])?)?.indices()?;
    tracking::note(op, &output, sizes.iter().map(|size| size.quantity).collect());
    emit_sizes(op, &sizes, output.operand, output.width())
}
