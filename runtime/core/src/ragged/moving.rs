//! Operators that move elements along axes whose sizes the data decides.

use alloc::vec::Vec;

use edgerun_model::options;

use super::UNSUPPORTED_INPUT;
use super::build::{Filler, Size, Stretch, Tensor};
use super::kernels::{Calculation, Kernel, MISMATCH, size_at, store};
use super::quantity::Quantity;
use super::tracking::elements_of;
use crate::error::{Problem, Result, ensure};
use crate::lower::{Lowering, Value};
use crate::ops::indices::Indices;
use crate::ops::operations::Fill;
use crate::ops::slice_range;
use crate::plan::{Call, Operand, Outcome, operation};
use crate::shape::axis;

/// Input `position`, which lists sizes or positions, with what each can be.
pub(super) fn list_at<'a>(op: &mut Lowering<'_, '_, 'a>, position: usize) -> Result<(Value<'a>, Vec<Quantity>)> {
    let list = Tensor::input(op, position)?;
    if list.sizes.iter().any(|size| size.is(0)) {
        return Ok((list.value, Vec::new()));
    }
    ensure(!list.is_ragged(), UNSUPPORTED_INPUT)?;
    let elements = elements_of(op, &list.value.indices()?).ok_or(list.value.wrong_shape("at most 16 elements"))?;
    Ok((list.value, elements))
}

/// Input `position` as sizes.
pub(super) fn sizes_at(op: &mut Lowering, position: usize) -> Result<Vec<Size>> {
    let (list, elements) = list_at(op, position)?;
    (0..elements.len()).map(|index| Size::take(op, &list, index, None)).collect()
}

/// What a slice's two numbers mean on one axis.
#[derive(Clone, Copy)]
enum Form {
    /// A start and a size, which is -1 for all the rest.
    Sized,
    /// A start and an end, as in Python.
    Strided,
    /// One index, which counts from the end if it is negative.
    Single,
}

impl Form {
    const ALL: [Self; 3] = [Self::Sized, Self::Strided, Self::Single];

    /// The first index and the count, on an axis of `size`.
    fn cut(self, size: u32, [begin, end]: [Option<i64>; 2], step: i32) -> Result<(u32, u32)> {
        match self {
            Self::Strided => slice_range(size, [begin, end], step.into(), false),
            Self::Single => {
                let index = begin.unwrap_or(0);
                Ok((axis(index, size as usize).map_err(|_| Problem::Index { index, length: size })? as u32, 1))
            }
            Self::Sized => {
                let first = begin.unwrap_or(0);
                let rest = i64::from(size).saturating_sub(first);
                let count = end.filter(|&count| count != -1).unwrap_or(rest);
                ensure(first >= 0 && (0..=rest).contains(&count), MISMATCH).and(Ok((first as u32, count as u32)))
            }
        }
    }
}

operation! {
    /// Finds the stretch that entry `index` of a slice's two lists names. A list is absent where its entry is masked out.
    struct Cut {
        reads { lists: [Operand; 2], size: Operand }
        writes { start: Operand, count: Operand }
        parameters { widths: [u32; 2], index: u32, fixed_size: u32, step: i32, form: u32, limits: [[u32; 2]; 2] }
    }
}

pub(super) fn run_cut(call: Call) -> Outcome {
    let cut: Cut = call.operation();
    let (reads, [start, count]) = call.open([cut.start, cut.count]);
    let bounds = [0, 1].map(|side| {
        let list = Indices::new(reads.bytes(cut.lists[side]), cut.widths[side]);
        (list.len() > 0).then(|| list.get(cut.index as usize))
    });
    let (first, taken) =
        Form::ALL[cut.form as usize].cut(size_at(&reads, cut.size, cut.fixed_size), bounds, cut.step)?;
    store(first.into(), cut.limits[0], start).and(store(taken.into(), cut.limits[1], count))
}

/// An entry of one of a slice's lists.
#[derive(Clone, Copy)]
struct Bound<'a> {
    list: Value<'a>,
    quantity: Quantity,
}

/// The stretch of an axis of `size` that entry `index` of a slice names.
fn stretch(
    op: &mut Lowering,
    size: Size,
    form: Form,
    bounds: [Option<Bound>; 2],
    index: usize,
    step: i32,
) -> Result<Stretch> {
    let [begin, end] = bounds.map(|bound| bound.map(|bound| bound.quantity));
    let exact = [begin, end].map(|bound| bound.map(Quantity::exact));
    if let Some(size) = size.quantity.exact().filter(|_| !exact.contains(&Some(None))) {
        let (start, count) = form.cut(size as u32, exact.map(Option::flatten), step)?;
        return Ok(Stretch { start: Size::fixed(start), count: Size::fixed(count), step });
    }
    let most = size.quantity.high();
    let starts_at_zero = step == 1 && begin.is_none_or(|begin| begin.exact() == Some(0));
    let known = op.knowledge();
    let count = match (form, end) {
        (Form::Single, _) => Quantity::exactly(1),
        (Form::Strided, None) if starts_at_zero => size.quantity,
        (Form::Sized, Some(end)) if starts_at_zero && end.exact() == Some(-1) => size.quantity,
        (Form::Sized, Some(count)) if count.low() >= 0 && count.high() <= most => count,
        (Form::Strided, Some(end)) if starts_at_zero && end.low() >= 0 => known.minimum(end, size.quantity),
        _ => known.between(0, (most as u64).div_ceil(step.unsigned_abs().max(1).into()) as i64),
    };
    let start = known.between(0, most);
    let stretch = Stretch { start: Size::new(op, start)?, count: Size::new(op, count)?, step };
    let cut = Cut {
        lists: bounds.map(|bound| bound.map_or(Operand::EMPTY, |bound| bound.list.operand)),
        size: size.place,
        start: stretch.start.place,
        count: stretch.count.place,
        widths: bounds.map(|bound| bound.map_or(0, |bound| bound.list.width())),
        index: index as u32,
        fixed_size: size.limits()[1],
        step,
        form: form as u32,
        limits: [stretch.start.limits(), stretch.count.limits()],
    };
    op.emit_ragged(Kernel::Cut, &cut).and(Ok(stretch))
}

/// The entries of a slice's two lists, of which there must be `count`.
fn bounds_of<'a>(op: &mut Lowering<'_, '_, 'a>, count: usize) -> Result<Vec<[Bound<'a>; 2]>> {
    let lists = [list_at(op, 1)?, list_at(op, 2)?];
    ensure(
        lists.iter().all(|(_, entries)| entries.len() == count),
        Problem::Invalid("a slice's lists differ in length"),
    )?;
    Ok((0..count)
        .map(|index| lists.each_ref().map(|(list, entries)| Bound { list: *list, quantity: entries[index] }))
        .collect())
}

pub(super) fn lower_slice(op: &mut Lowering) -> Result<()> {
    let input = Tensor::input(op, 0)?;
    let mut stretches = Vec::new();
    for (axis, bounds) in bounds_of(op, input.sizes.len())?.into_iter().enumerate() {
        stretches.push(stretch(op, input.sizes[axis], Form::Sized, bounds.map(Some), axis, 1)?);
    }
    let output = input.output_like(op, stretches.iter().map(|stretch| stretch.count).collect())?;
    input.cut_into(op, &stretches, &output.value)
}

pub(super) fn lower_strided_slice(op: &mut Lowering) -> Result<()> {
    let options: options::StridedSlice = op.options()?;
    ensure(!options.offset && options.ellipsis_mask.count_ones() <= 1, UNSUPPORTED_INPUT)?;
    let input = Tensor::input(op, 0)?;
    let steps = op.ints(3)?;
    let named = (((1 << steps.len()) - 1) & !options.ellipsis_mask & !options.new_axis_mask).count_ones() as usize;
    let unnamed =
        input.sizes.len().checked_sub(named).ok_or(input.value.wrong_shape("an axis for each entry of the slice"))?;
    let mut axes = input.sizes.iter().map(|&count| Stretch { start: Size::fixed(0), count, step: 1 });
    let mut stretches = Vec::new();
    let mut sizes = Vec::new();
    for (entry, [begin, end]) in bounds_of(op, steps.len())?.into_iter().enumerate() {
        let has = |mask: u32| mask >> entry & 1 == 1;
        if has(options.ellipsis_mask) {
            sizes.extend(axes.clone().take(unnamed).map(|whole| whole.count));
            stretches.extend(axes.by_ref().take(unnamed));
        } else if has(options.new_axis_mask) {
            sizes.push(Size::fixed(1));
        } else if let Some(whole) = axes.next() {
            let is_single = has(options.shrink_axis_mask);
            let step = steps[entry].clamp((-i32::MAX).into(), i32::MAX.into()) as i32;
            let bounds =
                [(!has(options.begin_mask)).then_some(begin), (!has(options.end_mask) && !is_single).then_some(end)];
            let taken =
                stretch(op, whole.count, if is_single { Form::Single } else { Form::Strided }, bounds, entry, step)?;
            sizes.extend((!is_single).then_some(taken.count));
            stretches.push(taken);
        }
    }
    sizes.extend(axes.clone().map(|whole| whole.count));
    stretches.extend(axes);
    let output = input.output_like(op, sizes)?;
    input.cut_into(op, &stretches, &output.value)
}

fn product_of(op: &mut Lowering, sizes: &[Size]) -> Result<Size> {
    sizes.iter().try_fold(Size::fixed(1), |product, &size| product.with(op, Calculation::Product, size))
}

/// What a -1 among the `wanted` sizes stands for. Sizes on both sides cancel first, so that `[n, 2, 2]` as `[n, -1]` gives
/// exactly 4, and not a quotient of two unknowns, which would need room for `4 * n`.
fn remaining_size(op: &mut Lowering, sizes: &[Size], wanted: &[Option<Size>]) -> Result<Size> {
    let mut factors = sizes.to_vec();
    let mut divisors = Vec::new();
    for &given in wanted.iter().flatten() {
        match factors.iter().position(|factor| factor.quantity == given.quantity) {
            Some(position) => _ = factors.remove(position),
            None => divisors.push(given),
        }
    }
    let divisor = product_of(op, &divisors)?;
    product_of(op, &factors)?.with(op, Calculation::Quotient, divisor)
}

pub(super) fn lower_reshape(op: &mut Lowering) -> Result<()> {
    let input = Tensor::input(op, 0)?;
    let mut wanted = Vec::new();
    if op.operator.input(1).is_some() && op.shape_of(1)?.len() == 1 {
        let (list, entries) = list_at(op, 1)?;
        for (index, entry) in entries.into_iter().enumerate() {
            wanted.push((entry.exact() != Some(-1)).then(|| Size::take(op, &list, index, None)).transpose()?);
        }
    } else {
        let listed = op.options::<options::Reshape>()?.new_shape;
        wanted.extend(
            listed.iter().take(edgerun_kernels::MAX_RANK + 1).map(|size| u32::try_from(size).ok().map(Size::fixed)),
        );
    }
    let count = product_of(op, &input.sizes)?;
    let rest = if wanted.iter().any(Option::is_none) { remaining_size(op, &input.sizes, &wanted)? } else { count };
    let sizes = Vec::from_iter(wanted.iter().map(|size| size.unwrap_or(rest)));
    product_of(op, &sizes)?.with(op, Calculation::Equal, count)?;

    let output = input.output_like(op, sizes)?;
    let packed = op.scratch(input.value.operand.length().into())?;
    input.pack_into(op, packed)?;
    output.unpack_from(op, packed)
}

/// CONCATENATION, or if it `stacks` its inputs along a new axis, PACK.
pub(super) fn lower_join(op: &mut Lowering, stacks: bool) -> Result<()> {
    let options: options::Concatenation = op.options()?;
    ensure(options.activation == 0, Problem::Option { name: "fused activation", value: options.activation.into() })?;
    let wanted_axis = if stacks { op.options::<options::Pack>()?.axis } else { options.axis };
    let first = Tensor::input(op, 0)?;
    let joined = axis(wanted_axis.into(), first.sizes.len() + usize::from(stacks))?;
    let mut parts = Vec::new();
    let mut sizes = Vec::<Size>::new();
    for position in 0..op.operator.inputs.len() {
        let part = if position == 0 { first.clone() } else { Tensor::input(op, position)? };
        ensure(part.sizes.len() == first.sizes.len(), part.value.wrong_shape("the first input's rank"))?;
        let part = if stacks { part.with_axis(joined)? } else { part };
        let mut at = alloc::vec![Size::fixed(0); part.sizes.len()];
        for (axis, size) in sizes.iter_mut().enumerate() {
            if axis == joined {
                at[axis] = *size;
            }
            *size =
                size.with(op, if axis == joined { Calculation::Sum } else { Calculation::Equal }, part.sizes[axis])?;
        }
        if position == 0 {
            sizes.clone_from(&part.sizes);
        }
        parts.push((part, at));
    }
    let output = first.output_like(op, sizes)?.value;
    parts.iter().try_for_each(|(part, at)| {
        part.value.of_type(output.element)?.quantized_as(&output)?;
        part.place_into(op, &output, at)
    })
}

pub(super) fn lower_pad(op: &mut Lowering) -> Result<()> {
    let input = Tensor::input(op, 0)?;
    let margins = sizes_at(op, 1)?;
    ensure(margins.len() == 2 * input.sizes.len(), input.value.wrong_shape("an axis for each pair of margins"))?;
    let mut sizes = Vec::new();
    for (size, &[before, after]) in input.sizes.iter().zip(margins.as_chunks().0) {
        sizes.push(size.with(op, Calculation::Sum, before)?.with(op, Calculation::Sum, after)?);
    }
    let output = input.output_like(op, sizes)?;
    match op.optional_input(2)? {
        Some(filler) => {
            let filler = filler.of_type(input.value.element)?.scalar()?;
            op.emit_ragged(Kernel::Fill, &Fill::new(Some(filler), &output.value, output.value.operand)?)?;
        }
        None => output.fill(op, Filler::Zero)?,
    }
    input.place_into(op, &output.value, &Vec::from_iter(margins.into_iter().step_by(2)))
}

/// BROADCAST_TO, or if it `tiles`, TILE.
pub(super) fn lower_repeat(op: &mut Lowering, tiles: bool) -> Result<()> {
    let mut sizes = sizes_at(op, 1)?;
    let input = Tensor::input(op, 0)?.with_rank(if tiles { 0 } else { sizes.len() })?;
    ensure(input.sizes.len() == sizes.len(), input.value.wrong_shape("an axis for each entry of the list"))?;
    for (size, &own) in sizes.iter_mut().zip(&input.sizes) {
        if tiles {
            *size = size.with(op, Calculation::Product, own)?;
        } else {
            size.with(op, Calculation::Broadcast, own)?.with(op, Calculation::Equal, *size)?;
        }
    }
    let output = input.output_like(op, sizes)?;
    input.repeat_into(op, &output)
}
