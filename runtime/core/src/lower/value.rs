//! A tensor as a lowering sees it.

use core::ops::Deref;

use edgerun_kernels::{Affine, MAX_RANK};
use edgerun_model::{Quantization, TensorType};

use crate::Shape;
use crate::error::{Problem, Result, ensure};
use crate::plan::Operand;

/// The bits that a graph keeps an element in. A list is its bytes, and a string is a number that stands for it.
pub(super) fn stored_bits(element: TensorType) -> u32 {
    match element {
        TensorType::Variant => 8,
        TensorType::String => 32,
        _ => element.bits() as u32,
    }
}

/// A tensor with at least one element.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    /// Its index in the subgraph.
    pub(crate) tensor: u32,
    pub(crate) element: TensorType,
    pub(crate) shape: Shape,
    pub(crate) quantization: Quantization<'a>,
    /// How a node names it.
    pub(crate) operand: Operand,
    pub(crate) is_constant: bool,
    pub(crate) is_state: bool,
}

impl Value<'_> {
    pub(crate) fn fault(&self, fault: &'static str) -> Problem {
        Problem::Tensor { tensor: self.tensor, fault }
    }

    pub(crate) fn wrong_shape(&self, needed: &'static str) -> Problem {
        Problem::Shape { tensor: self.tensor, found: self.shape, needed }
    }

    pub(crate) fn wrong_type(&self, needed: &'static str) -> Problem {
        Problem::Type { tensor: self.tensor, found: self.element, needed }
    }

    pub(crate) fn of_type(self, needed: TensorType) -> Result<Self> {
        if self.element == needed { Ok(self) } else { Err(self.wrong_type(needed.name())) }
    }

    /// This value, if it has one element.
    pub(crate) fn scalar(self) -> Result<Self> {
        ensure(self.shape.count() == 1, self.wrong_shape("one element")).and(Ok(self))
    }

    /// This value, if it is int32 or int64.
    pub(crate) fn indices(self) -> Result<Self> {
        ensure(matches!(self.element, TensorType::Int32 | TensorType::Int64), self.wrong_type("int32 or int64"))
            .and(Ok(self))
    }

    /// The length of its last axis.
    pub(crate) fn depth(&self) -> Result<u32> {
        self.shape.last().copied().ok_or(self.wrong_shape("at least 1 dimension"))
    }

    /// Its dimensions, of which there must be `N`.
    pub(crate) fn dimensions<const N: usize>(&self) -> Result<[u32; N]> {
        const RANKS: [&str; 5] = ["no dimensions", "1 dimension", "2 dimensions", "3 dimensions", "4 dimensions"];
        (*self.shape).try_into().map_err(|_| self.wrong_shape(RANKS[N]))
    }

    /// The bytes of one element.
    pub(crate) fn width(&self) -> u32 {
        stored_bits(self.element) / 8
    }

    /// Its one scale and zero point.
    #[inline(never)]
    pub(crate) fn affine(&self) -> Result<Affine> {
        let Quantization { scales, zero_points, has_details, .. } = self.quantization;
        let scale = scales
            .get(0)
            .filter(|_| scales.len() == 1 && !has_details)
            .ok_or(self.fault("must have one quantization scale"))?;
        if !(scale > 0.0 && scale.is_finite()) {
            return Err(self.fault("has a scale that is not a positive number"));
        }
        ensure(zero_points.len() <= 1, self.fault("has more zero points than scales"))?;
        Ok(Affine { scale, zero_point: self.zero_point()? })
    }

    /// Its one scale and zero point, unless its integers stand for themselves. Some converters write that as a scale of zero.
    #[inline(never)]
    pub(crate) fn optional_affine(&self) -> Result<Option<Affine>> {
        let scales = self.quantization.scales;
        if scales.len() <= 1 && scales.iter().all(|scale| scale == 0.0) { Ok(None) } else { self.affine().map(Some) }
    }

    /// This value, unless its integers mean something else than those of `other`, to or from which they are copied.
    pub(crate) fn quantized_as(self, other: &Self) -> Result<Self> {
        let mappings = if self.width() <= 2 { self.optional_affine()?.zip(other.optional_affine()?) } else { None };
        let fault = self.fault("must have the scale and zero point of the operator's other tensors");
        ensure(mappings.is_none_or(|(own, other)| own == other), fault).and(Ok(self))
    }

    /// Its first zero point, or 0.
    pub(crate) fn zero_point(&self) -> Result<i32> {
        self.zero_point_of(0)
    }

    /// The zero point of `channel`. One may serve for all.
    pub(crate) fn zero_point_of(&self, channel: usize) -> Result<i32> {
        let range = match self.element {
            TensorType::Int4 | TensorType::Int8 => -128..=127,
            TensorType::Uint8 => 0..=255,
            TensorType::Int16 => -32768..=32767,
            _ => return Ok(0),
        };
        let zero_points = self.quantization.zero_points;
        let zero_point = zero_points.get(channel).or(zero_points.get(0)).unwrap_or(0);
        if range.contains(&zero_point) {
            Ok(zero_point as i32)
        } else {
            Err(self.fault("has a zero point outside its type"))
        }
    }
}

/// The contents of a small constant: axes, sizes or paddings.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ints {
    values: [i64; 2 * MAX_RANK],
    length: usize,
}

impl Ints {
    pub(crate) fn new(mut values: impl Iterator<Item = i64>) -> Result<Self> {
        let mut ints = Self::default();
        values.try_for_each(|value| ints.push(value)).and(Ok(ints))
    }

    pub(super) fn push(&mut self, value: i64) -> Result<()> {
        *self.values.get_mut(self.length).ok_or(Problem::Unsupported("a list of more than 12 axes or sizes"))? = value;
        self.length += 1;
        Ok(())
    }
}

impl Deref for Ints {
    type Target = [i64];

    fn deref(&self) -> &[i64] {
        &self.values[..self.length]
    }
}
