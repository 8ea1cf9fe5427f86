//! The number system of a convolution: what it reads, how it scales its sums, and what it writes.

use bytemuck::{Pod, Zeroable};

use super::band::Conversion;
use crate::Isa;
use crate::fast::ByteType;
use crate::fast::layout::{Layout, Operands};
use crate::fast::requantize::Decoding;
use crate::reference::arithmetic::{Bounds, ZeroPoints};

/// How integer sums are scaled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    /// By a [`Multiplier`](crate::Multiplier).
    Fixed,
    /// In f64, as FULLY_CONNECTED does it.
    Real,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Bytes,
    /// int16 values and 32-bit sums.
    Shorts,
    /// int16 values and 64-bit sums.
    WideShorts,
    /// int16 values that a float input was quantized to, and a float output.
    Dynamic,
    Floats,
    /// int8 values that a float input was quantized to, and a float output. Their zero point comes with each run.
    DynamicBytes,
}

/// A number system.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Numbers {
    kind: u16,
    is_real: u8,
    /// 1 if bytes must be widened where there are no dot products; see [`Layout::has_dot_products`].
    pub(super) needs_dot_products: u8,
    /// The type of integer weights, and of 8-bit values.
    bytes: ByteType,
    pub(super) zero_points: ZeroPoints,
    pub(super) bounds: Bounds,
}

impl Numbers {
    fn new(kind: Kind, scaling: Scaling, bytes: ByteType, zero_points: ZeroPoints) -> Self {
        Self {
            kind: kind as u16,
            is_real: (scaling == Scaling::Real).into(),
            needs_dot_products: 1,
            bytes,
            zero_points,
            bounds: Bounds::NONE,
        }
    }

    /// 8-bit values and weights, and an int32 bias.
    pub fn bytes(bytes: ByteType, zero_points: ZeroPoints, scaling: Scaling) -> Self {
        Self::new(Kind::Bytes, scaling, bytes, zero_points)
    }

    /// int16 values and int8 weights, with a bias of 64 bits if it `is_wide`. There is none if a zero point is not 0,
    /// or if a factor is absurd.
    pub fn shorts(zero_points: ZeroPoints, scaling: Scaling, is_wide: bool, largest_factor: f64) -> Option<Self> {
        /// Below this, a 16-bit mantissa is still shifted to the right.
        const FACTOR_LIMIT: f64 = (1 << 13) as f64;
        let is_centred = zero_points.input == 0 && zero_points.weights == 0 && zero_points.output.zero_point == 0;
        let kind = if is_wide { Kind::WideShorts } else { Kind::Shorts };
        (is_centred && largest_factor < FACTOR_LIMIT)
            .then(|| Self::new(kind, scaling, ByteType::of::<i8>(), zero_points))
    }

    /// Dynamic range: int16 values within 255 of zero, int8 weights, and a float bias and output.
    pub fn dynamic(bounds: Bounds) -> Self {
        Self { kind: Kind::Dynamic as u16, ..Self::floats(bounds) }
    }

    /// Dynamic range on the int8 values themselves, which is quicker. Only a GEMM can take it, and only on an instruction
    /// set that multiplies bytes: [`Conv::new`](super::Conv::new) gives nothing otherwise.
    pub fn dynamic_bytes(bounds: Bounds) -> Self {
        Self { kind: Kind::DynamicBytes as u16, ..Self::floats(bounds) }
    }

    /// float32 throughout.
    pub fn floats(bounds: Bounds) -> Self {
        Self { bounds, ..Self::new(Kind::Floats, Scaling::Fixed, ByteType::of::<i8>(), ZeroPoints::zeroed()) }
    }

    /// This number system for these very `weights`. Without the lowest value among them, `isa` may have a quicker
    /// micro-kernel.
    pub fn for_weights(self, isa: Isa, weights: &[u8]) -> Self {
        self.unless_overflowing(isa, |lowest| contains(weights, lowest))
    }

    /// Does what [`Numbers::for_weights`] does, where each output channel has `row_length` weights that lie together.
    /// That micro-kernel overflows only on two lowest values of one channel, so each channel may have one.
    pub fn for_rows(self, isa: Isa, weights: &[u8], row_length: usize) -> Self {
        self.unless_overflowing(isa, |lowest| {
            let has_two = |row: &[u8]| contains(row, lowest) && row.iter().filter(|&&byte| byte == lowest).count() > 1;
            weights.chunks(row_length.max(1)).any(has_two)
        })
    }

    fn unless_overflowing(self, isa: Isa, may_overflow: impl FnOnce(u8) -> bool) -> Self {
        let layout = &Layout::ALL[isa as usize];
        let could_gain = self.input_bytes() == 1 && layout.gemm_i8.is_some() && !layout.has_dot_products;
        // A tap that is missing gets the zero point for its weight.
        let Decoding { flip: lowest, offset } = self.weights();
        Self { needs_dot_products: u8::from(!could_gain || offset == 0 || may_overflow(lowest)), ..self }
    }

    pub(super) fn kind(&self) -> Kind {
        use Kind::*;
        [Bytes, Shorts, WideShorts, Dynamic, Floats, DynamicBytes][usize::from(self.kind)]
    }

    pub(super) fn is_dynamic(&self) -> bool {
        matches!(self.kind(), Kind::Dynamic | Kind::DynamicBytes)
    }

    pub(super) fn is_real(&self) -> bool {
        self.is_real == 1
    }

    /// The bytes of an element of the input.
    pub(super) fn input_bytes(&self) -> usize {
        match self.kind() {
            Kind::Bytes | Kind::DynamicBytes => 1,
            Kind::Shorts | Kind::WideShorts | Kind::Dynamic => 2,
            Kind::Floats => 4,
        }
    }

    /// The bytes of an element of the output.
    pub(super) fn output_bytes(&self) -> usize {
        match self.kind() {
            Kind::Bytes => 1,
            Kind::Shorts | Kind::WideShorts => 2,
            Kind::Dynamic | Kind::DynamicBytes | Kind::Floats => 4,
        }
    }

    pub(super) fn operands(&self, layout: &Layout) -> Operands {
        let takes_bytes = layout.has_dot_products || layout.gemm_i8.is_some() && self.needs_dot_products == 0;
        match self.kind() {
            Kind::Bytes | Kind::DynamicBytes if takes_bytes => Operands::I8,
            Kind::Floats => Operands::F32,
            _ => Operands::I16,
        }
    }

    /// How integer weights become numbers.
    pub(super) fn weights(&self) -> Decoding {
        self.bytes.around(self.zero_points.weights)
    }

    /// How 8-bit values become numbers.
    pub(super) fn values(&self) -> Decoding {
        self.bytes.around(self.zero_points.input)
    }

    /// The byte that an input of zeros is made of.
    pub(super) fn input_zero(&self) -> u8 {
        self.zero_points.input as u8
    }

    /// The bits that turn an 8-bit value into the kind of byte that the layout multiplies.
    pub(super) fn flip(&self, layout: &Layout) -> u8 {
        self.values().flip ^ if layout.signed_bytes { 0x80 } else { 0 }
    }

    /// How the input gets into a band.
    pub(super) fn conversion(&self, layout: &Layout) -> Conversion {
        match (self.kind(), self.operands(layout)) {
            (_, Operands::I8) => {
                let flip = self.flip(layout);
                Conversion::Flip { flip, zero: self.input_zero() ^ flip }
            }
            (Kind::Bytes, _) => Conversion::Widen(self.values()),
            _ => Conversion::Flip { flip: 0, zero: 0 },
        }
    }

    /// What stands for zero in a band of bytes. Its products are taken off the bias.
    pub(super) fn band_zero(&self, layout: &Layout) -> i32 {
        match self.operands(layout) {
            Operands::I8 => i32::from(self.values().offset) - if layout.signed_bytes { 128 } else { 0 },
            _ => 0,
        }
    }
}

/// `bytes.contains(&wanted)` in a form that the compiler vectorizes, which it cannot do to a loop that may end
/// anywhere.
fn contains(bytes: &[u8], wanted: u8) -> bool {
    let (blocks, rest) = bytes.as_chunks::<256>();
    let smallest_difference = |block: &[u8; 256]| block.iter().fold(u8::MAX, |least, byte| least.min(byte ^ wanted));
    blocks.iter().any(|block| smallest_difference(block) == 0) || rest.contains(&wanted)
}
