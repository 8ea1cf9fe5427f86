//! What the lowerings of ragged values are written with.

use alloc::vec::Vec;

use bytemuck::Zeroable;
use edgerun_kernels::MAX_RANK;
use edgerun_model::TensorType;

use super::kernels::{Arrange, Calculate, Calculation, Kernel, Take};
use super::quantity::Quantity;
use super::tracking::elements_of;
use crate::Shape;
use crate::error::{Problem, Result, ensure};
use crate::lower::{Lowering, Value};
use crate::ops::operations::Fill;
use crate::plan::Operand;

/// No tensor is as long as this.
const UNBOUNDED: i64 = 1 << 30;

/// The length of an axis, or a position on one.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) quantity: Quantity,
    /// Where it is at run time, unless the quantity is exact.
    pub(super) place: Operand,
}

impl Size {
    pub(super) fn fixed(size: u32) -> Self {
        Self { quantity: Quantity::exactly(size.into()), place: Operand::EMPTY }
    }

    /// One that a step is about to write to its place.
    pub(super) fn new(op: &mut Lowering, quantity: Quantity) -> Result<Self> {
        ensure(quantity.high() < UNBOUNDED, Problem::DataDependentSize("its output"))?;
        ensure(quantity.high() >= 0, Problem::Option { name: "dimension", value: quantity.high() })?;
        Ok(Self { quantity, place: op.lasting(size_of::<u32>() as u32)? })
    }

    /// Element `index` of the integer input `list`. It is an error at run time if that is negative, or above `most`.
    pub(super) fn take(op: &mut Lowering, list: &Value, index: usize, most: Option<u32>) -> Result<Self> {
        let elements = elements_of(op, &list.indices()?).ok_or(list.wrong_shape("at most 16 elements"))?;
        let mut quantity = *elements.get(index).ok_or(list.wrong_shape("an entry for each axis"))?;
        if let Some(most) = most.map(i64::from).filter(|&most| most < quantity.high()) {
            quantity = op.knowledge().between(0, most);
        }
        let size = Self::new(op, quantity)?;
        let take = Take {
            list: list.operand,
            size: size.place,
            index: index as u32,
            width: list.width(),
            limits: size.limits(),
        };
        op.emit_ragged(Kernel::Take, &take).and(Ok(size))
    }

    /// The least and the most that it can be. Each step that writes a size checks it against these.
    pub(super) fn limits(self) -> [u32; 2] {
        [self.quantity.low().max(0) as u32, self.quantity.high() as u32]
    }

    pub(super) fn room(self) -> u32 {
        self.limits()[1].max(1)
    }

    pub(super) fn is(self, size: u32) -> bool {
        self.quantity.exact() == Some(size.into())
    }

    /// Whether it always fills its room.
    pub(super) fn is_fixed(self) -> bool {
        self.is(self.room())
    }

    /// The result of `calculation` on it and `other`.
    pub(super) fn with(self, op: &mut Lowering, calculation: Calculation, other: Self) -> Result<Self> {
        let [a, b] = [self.quantity, other.quantity];
        let known = op.knowledge();
        let tighter = if b.exact().is_some() || a.exact().is_none() && b.high() < a.high() { b } else { a };
        let quantity = match calculation {
            Calculation::Equal | Calculation::Broadcast | Calculation::AtMost if a == b => return Ok(self),
            Calculation::Broadcast | Calculation::Product if self.is(1) => return Ok(other),
            Calculation::Broadcast | Calculation::Product if other.is(1) => return Ok(self),
            Calculation::Sum => known.sum(a, b),
            Calculation::Product => known.product(a, b),
            Calculation::Quotient => known.quotient(a, b),
            Calculation::AtMost => a,
            Calculation::Broadcast if tighter.exact().is_none() => known.between(0, a.high().max(b.high())),
            Calculation::Equal | Calculation::Broadcast => tighter,
        };
        let result = Self::new(op, quantity)?;
        let (places, fixed) = lay_out(&[self, other], 0);
        let calculate =
            Calculate { places, result: result.place, fixed, calculation: calculation as u32, limits: result.limits() };
        op.emit_ragged(Kernel::Calculate, &calculate).and(Ok(result))
    }
}

/// Sizes as an operation holds them: each one's place, and its value if it has none. The rest are `spare`.
pub(super) fn lay_out<const N: usize>(sizes: &[Size], spare: u32) -> ([Operand; N], [u32; N]) {
    let size = |axis: usize| sizes.get(axis).copied().unwrap_or(Size::fixed(spare));
    (core::array::from_fn(|axis| size(axis).place), core::array::from_fn(|axis| size(axis).limits()[1]))
}

pub(super) fn room_for(sizes: &[Size]) -> Result<Shape> {
    Shape::new(sizes.iter().map(|size| size.room()))
}

/// Notes the sizes of `value`, if it is ragged.
pub(super) fn set_sizes(op: &mut Lowering, value: &Value, sizes: &[Size]) -> Result<()> {
    ensure(room_for(sizes)? == value.shape, super::UNSUPPORTED_INPUT)?;
    if !sizes.iter().all(|size| size.is_fixed()) {
        op.knowledge().sizes.extend(value.operand.number().map(|number| (number, sizes.to_vec())));
    }
    Ok(())
}

/// What the room past a value's real sizes can be filled with.
#[derive(Clone, Copy)]
pub(super) enum Filler {
    /// What stands for zero.
    Zero,
    /// One step above that.
    One,
    /// What never wins a search for the largest. Among floats, that is the NaN which TOPK_V2 sorts last.
    Lowest,
    /// What never wins a search for the smallest.
    Highest,
}

impl Filler {
    fn bytes(self, like: &Value) -> Result<[u8; 16]> {
        let index = self as usize;
        let zero = i128::from(like.zero_point()?);
        let signed_highest = i128::MAX >> (128 - 8 * like.width().clamp(1, 16));
        Ok(match like.element {
            TensorType::Float32 => [0, 1f32.to_bits(), u32::MAX, u32::MAX >> 1][index].into(),
            TensorType::Bool => [0, 1, 0, 1][index],
            TensorType::Uint8 => [zero, zero + 1, 0, 255][index],
            _ => [zero, zero + 1, !signed_highest, signed_highest][index],
        }
        .to_le_bytes())
    }
}

/// A value with its sizes, whether or not it is ragged.
#[derive(Clone)]
pub(super) struct Tensor<'a> {
    pub(super) value: Value<'a>,
    pub(super) sizes: Vec<Size>,
}

/// Which elements of a tensor a copy takes, on each axis: `count` of them from `start` on, `step` apart.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub(super) start: Size,
    pub(super) count: Size,
    pub(super) step: i32,
}

impl<'a> Tensor<'a> {
    pub(super) fn of(op: &mut Lowering, value: Value<'a>) -> Self {
        let noted = value.operand.number().and_then(|number| op.knowledge().sizes.get(&number).cloned());
        Self { value, sizes: noted.unwrap_or_else(|| value.shape.iter().copied().map(Size::fixed).collect()) }
    }

    /// Input `position`. One without elements gets a stand-in, which the ordinary lowering sees too.
    pub(super) fn input(op: &mut Lowering<'_, '_, 'a>, position: usize) -> Result<Self> {
        let Some((index, shape)) = op.operator.input(position).zip(op.empty_shape(position)) else {
            let value = op.input(position)?;
            return Ok(Self::of(op, value));
        };
        let sizes = Vec::from_iter(shape.iter().copied().map(Size::fixed));
        let value = op.stand_in(index, room_for(&sizes)?)?;
        op.substitute(position, value);
        Ok(Self { value, sizes })
    }

    /// Output `position`, with these sizes.
    pub(super) fn output(op: &mut Lowering<'_, '_, 'a>, position: usize, sizes: Vec<Size>) -> Result<Self> {
        let value = op.output(position, room_for(&sizes)?)?;
        set_sizes(op, &value, &sizes).and(Ok(Self { value, sizes }))
    }

    /// Output 0, with these sizes and this tensor's type.
    pub(super) fn output_like(&self, op: &mut Lowering<'_, '_, 'a>, sizes: Vec<Size>) -> Result<Self> {
        let output = Self::output(op, 0, sizes)?;
        output.value.of_type(self.value.element).and(Ok(output))
    }

    pub(super) fn is_ragged(&self) -> bool {
        !self.sizes.iter().all(|size| size.is_fixed())
    }

    /// The same elements, with an axis of one before `axis`.
    pub(super) fn with_axis(mut self, axis: usize) -> Result<Self> {
        self.value.shape = self.value.shape.with_axis(axis, 1)?;
        self.sizes.insert(axis, Size::fixed(1));
        Ok(self)
    }

    /// The same elements, with axes of one in front, up to `rank`.
    pub(super) fn with_rank(self, rank: usize) -> Result<Self> {
        (self.sizes.len()..rank).try_fold(self, |tensor, _| tensor.with_axis(0))
    }

    pub(super) fn fill(&self, op: &mut Lowering, filler: Filler) -> Result<()> {
        let zero = filler.bytes(&self.value)?;
        op.emit_ragged(
            Kernel::Fill,
            &Fill { value: Operand::EMPTY, output: self.value.operand, zero, width: self.value.width() },
        )
    }

    /// A copy in scratch that is broadcast to `sizes`, and has `filler` in the rest of its room.
    pub(super) fn spread(&self, op: &mut Lowering, sizes: &[Size], filler: Filler) -> Result<Self> {
        let shape = room_for(sizes)?;
        let operand = op.scratch(u64::from(shape.count()) * u64::from(self.value.width()))?;
        let copy = Self {
            value: Value { shape, operand, is_constant: false, is_state: false, ..self.value },
            sizes: sizes.into(),
        };
        copy.fill(op, filler)?;
        self.clone().with_rank(sizes.len())?.repeat_into(op, &copy).and(Ok(copy))
    }

    /// Its value, with `filler` past its real sizes.
    pub(super) fn filled_up(&self, op: &mut Lowering, filler: Filler) -> Result<Value<'a>> {
        Ok(if self.is_ragged() { self.spread(op, &self.sizes, filler)?.value } else { self.value })
    }

    fn whole(sizes: &[Size]) -> Vec<Stretch> {
        sizes.iter().map(|&count| Stretch { start: Size::fixed(0), count, step: 1 }).collect()
    }

    /// The copy of `stretches` to the positions `at` in `output`.
    fn arrangement(&self, stretches: &[Stretch], output: &Value, at: &[Size]) -> Arrange {
        let of_each = |pick: fn(&Stretch) -> Size| Vec::from_iter(stretches.iter().map(pick));
        let lists: [([Operand; MAX_RANK], _); 4] = [
            lay_out(&self.sizes, 1),
            lay_out(&of_each(|stretch| stretch.start), 0),
            lay_out(&of_each(|stretch| stretch.count), 1),
            lay_out(at, 0),
        ];
        Arrange {
            input: self.value.operand,
            places: lists.map(|(places, _)| places),
            output: output.operand,
            fixed: lists.map(|(_, fixed)| fixed),
            steps: core::array::from_fn(|axis| stretches.get(axis).map_or(1, |stretch| stretch.step)),
            rooms: [self.value.shape, output.shape],
            width: self.value.width(),
            is_packed: Zeroable::zeroed(),
        }
    }

    /// Copies `stretches` to the start of `output`, which is seen with as many axes.
    pub(super) fn cut_into(&self, op: &mut Lowering, stretches: &[Stretch], output: &Value) -> Result<()> {
        let shape = Shape::new(stretches.iter().map(|stretch| stretch.count.room()))?;
        op.emit_ragged(Kernel::Arrange, &self.arrangement(stretches, &Value { shape, ..*output }, &[]))
    }

    /// Copies all of it to the positions `at` in `output`.
    pub(super) fn place_into(&self, op: &mut Lowering, output: &Value, at: &[Size]) -> Result<()> {
        op.emit_ragged(Kernel::Arrange, &self.arrangement(&Self::whole(&self.sizes), output, at))
    }

    /// Repeats it along each axis until `output` is full.
    pub(super) fn repeat_into(&self, op: &mut Lowering, output: &Self) -> Result<()> {
        op.emit_ragged(Kernel::Arrange, &self.arrangement(&Self::whole(&output.sizes), &output.value, &[]))
    }

    /// Puts its real elements side by side in `packed`, which is as long as its room.
    pub(super) fn pack_into(&self, op: &mut Lowering, packed: Operand) -> Result<()> {
        let copy = self.arrangement(&Self::whole(&self.sizes), &self.value, &[]);
        op.emit_ragged(Kernel::Arrange, &Arrange { output: packed, is_packed: [0, 1], ..copy })
    }

    /// Takes its real elements from `packed`.
    pub(super) fn unpack_from(&self, op: &mut Lowering, packed: Operand) -> Result<()> {
        let copy = self.arrangement(&Self::whole(&self.sizes), &self.value, &[]);
        op.emit_ragged(Kernel::Arrange, &Arrange { input: packed, is_packed: [1, 0], ..copy })
    }
}
