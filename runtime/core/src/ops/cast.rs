//! CAST. The common types have a kernel for each pair, and all others go through one that looks each type up.

use edgerun_kernels::reference::convert::{nibble, signed_integer, widen_half};
use edgerun_kernels::reference::fft::Complex;

use super::prelude::*;
use super::unary::{Ends, Unary, elementwise, map};

/// A type that CAST converts. Integers wrap; floats are cut towards zero, and saturate.
pub(super) trait Cast: Element {
    fn to<U: Cast>(self) -> U;
    fn from_integer(value: i64) -> Self;
    fn from_float(value: f32) -> Self;
}

macro_rules! casts {
    ($($type:ty: $from:ident),*) => {$(
        impl Cast for $type {
            #[inline(always)]
            #[allow(clippy::useless_conversion, reason = "one formula serves several types")]
            fn to<U: Cast>(self) -> U {
                U::$from(self.into())
            }

            #[inline(always)]
            fn from_integer(value: i64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn from_float(value: f32) -> Self {
                value as Self
            }
        }
    )*};
}
casts!(f32: from_float, i8: from_integer, u8: from_integer, i16: from_integer, i32: from_integer, i64: from_integer);

impl Cast for Flag {
    fn to<U: Cast>(self) -> U {
        U::from_integer(self.holds().into())
    }

    fn from_integer(value: i64) -> Self {
        Self::new(value != 0)
    }

    fn from_float(value: f32) -> Self {
        Self::new(value != 0.0)
    }
}

/// CAST from `T` to any type.
pub(super) const fn cast<T: Cast>() -> Implementation {
    const fn to<T: Cast, U: Cast>() -> Kernel {
        elementwise("cast", |call| map(call, T::to::<U>))
    }
    let kernels = const {
        &[
            to::<T, f32>(),
            to::<T, i8>(),
            to::<T, u8>(),
            to::<T, i16>(),
            to::<T, i32>(),
            to::<T, i64>(),
            to::<T, Flag>(),
            ANY_TYPES,
        ]
    };
    Implementation::new(|op| lower(op, &COMMON_TYPES), kernels)
}

/// The types that those kernels give, in their order.
const COMMON_TYPES: [TensorType; 7] = [f32::TYPE, i8::TYPE, u8::TYPE, i16::TYPE, i32::TYPE, i64::TYPE, Flag::TYPE];

/// CAST from a type that has no kernels of its own.
pub(super) const FROM_OTHER: Implementation = Implementation::new(|op| lower(op, &[]), &[ANY_TYPES]);

/// Audio models take the real part of a whole spectrogram this way.
pub(super) const FROM_COMPLEX: Implementation = Implementation::new(
    |op| lower(op, &[TensorType::Float32]),
    &[elementwise("cast", |call| map(call, |[real, _]: Complex<f32>| real)), ANY_TYPES],
);

/// The operator's kernels give the types `direct`, and the one after those is [`ANY_TYPES`].
fn lower(op: &mut Lowering, direct: &[TensorType]) -> Result<()> {
    use TensorType::{Bfloat16, Complex64, Float16, Float64, Uint16, Uint32};
    let input = op.packed_input(0)?;
    let output = op.output(0, input.shape)?;
    let ends = Ends { input, output };
    if let Some(kernel) = direct.iter().position(|&element| element == output.element) {
        return op.emit(kernel as u8, &ends.with(()));
    }
    let is_other = matches!(output.element, Bfloat16 | Complex64 | Float16 | Float64 | Uint16 | Uint32);
    let unsupported = Problem::UnsupportedTypes { inputs: [Some(input.element), None], output: Some(output.element) };
    ensure(is_other || COMMON_TYPES.contains(&output.element), unsupported)?;
    op.emit(direct.len() as u8, &ends.with([input.element as u32, output.element as u32]))
}

pub(crate) const ANY_TYPES: Kernel = Kernel::new("cast", run_any_types);

fn run_any_types(call: Call) -> Outcome {
    let Unary { input, output, parameters } = call.operation::<Unary<[u32; 2]>>();
    let (reads, [output]) = call.open([output]);
    let input = reads.bytes(input);
    let [from, to] = parameters.map(|code| TensorType::from_code(code as u8));
    if from == to {
        output.copy_from_slice(input);
        return DONE;
    }
    for (index, result) in output.chunks_exact_mut(to.bits() / 8).enumerate() {
        result.copy_from_slice(&Number::read(from, input, index).bits_as(to).to_le_bytes()[..result.len()]);
    }
    DONE
}

/// An element of any type, without loss. A complex number is its real part.
#[derive(Clone, Copy)]
enum Number {
    Integer(i64),
    Float(f64),
}

impl Number {
    fn read(element: TensorType, bytes: &[u8], index: usize) -> Self {
        let width = element.bits() / 8;
        let bits = signed_integer(&bytes[index * width..][..width]);
        match element {
            TensorType::Int4 => Self::Integer(nibble(bytes, index).into()),
            TensorType::Bool => Self::Integer((bits != 0).into()),
            TensorType::Uint8 | TensorType::Uint16 | TensorType::Uint32 => {
                Self::Integer(bits & ((1 << (8 * width)) - 1))
            }
            TensorType::Float16 => Self::Float(widen_half(bits as u16).into()),
            TensorType::Bfloat16 => Self::Float(f32::from_bits((bits as u32) << 16).into()),
            TensorType::Float32 | TensorType::Complex64 => Self::Float(f32::from_bits(bits as u32).into()),
            TensorType::Float64 => Self::Float(f64::from_bits(bits as u64)),
            _ => Self::Integer(bits),
        }
    }

    /// Its form as an `element`, in the low bits.
    fn bits_as(self, element: TensorType) -> u64 {
        let (double, single) = match self {
            Self::Integer(value) => (value as f64, value as f32),
            Self::Float(value) => (value, value as f32),
        };
        let integer = |lowest: i64, highest: i64| match self {
            Self::Integer(value) => value as u64,
            Self::Float(value) => (value as i64).clamp(lowest, highest) as u64,
        };
        match element {
            TensorType::Bool => (double != 0.0).into(),
            TensorType::Float16 => narrow_to_half(single).into(),
            TensorType::Bfloat16 => narrow_to_brain_float(single).into(),
            TensorType::Float32 | TensorType::Complex64 => single.to_bits().into(),
            TensorType::Float64 => double.to_bits(),
            TensorType::Uint8 | TensorType::Uint16 | TensorType::Uint32 => integer(0, (1 << element.bits()) - 1),
            _ => integer(i64::MIN >> (64 - element.bits()), i64::MAX >> (64 - element.bits())),
        }
    }
}

/// `bits / 2^shift`, with ties to even.
fn round_off(bits: u32, shift: u32) -> u32 {
    (bits + (1 << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift
}

/// The bits of the nearest float16.
fn narrow_to_half(value: f32) -> u32 {
    const INFINITY: u32 = 0x7c00;
    const SMALLEST_NORMAL: f32 = 1.0 / (1 << 14) as f32;
    let magnitude = match value.abs() {
        ..SMALLEST_NORMAL => libm::roundevenf(value.abs() * (1 << 24) as f32) as u32,
        // The exponent's bias goes from 127 to 15.
        normal @ SMALLEST_NORMAL.. => round_off(normal.to_bits() - (112 << 23), 13).min(INFINITY),
        _ => INFINITY | 1 << 9,
    };
    value.to_bits() >> 16 & 0x8000 | magnitude
}

/// The bits of the nearest bfloat16.
pub(super) fn narrow_to_brain_float(value: f32) -> u32 {
    if value.is_nan() { f32::NAN.to_bits() >> 16 } else { round_off(value.to_bits(), 16) }
}
