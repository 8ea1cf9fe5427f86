//! Between real numbers and the bytes of a tensor.

use edgerun_session::{Quantization, TensorInfo, TensorType};
use half::{bf16, f16};

use crate::Error;

/// The numbers that `bytes` stand for, dequantized. `None` if the type of `tensor` is not a real number.
pub fn real_values<'a>(
    tensor: &TensorInfo,
    bytes: &'a [u8],
) -> Option<impl ExactSizeIterator<Item = f64> + Clone + use<'a>> {
    macro_rules! reader {
        ($type:ty, $convert:expr) => {
            |word| $convert(<$type>::from_le_bytes(word.try_into().expect("a word is as long as its type")))
        };
    }
    let (read, is_integer): (fn(&[u8]) -> f64, _) = match tensor.element {
        TensorType::Float16 => (reader!(f16, f16::to_f64), false),
        TensorType::Bfloat16 => (reader!(bf16, bf16::to_f64), false),
        TensorType::Float32 => (reader!(f32, f64::from), false),
        TensorType::Float64 => (reader!(f64, f64::from), false),
        TensorType::Bool | TensorType::Uint8 => (reader!(u8, f64::from), true),
        TensorType::Int8 => (reader!(i8, f64::from), true),
        TensorType::Int16 => (reader!(i16, f64::from), true),
        TensorType::Uint16 => (reader!(u16, f64::from), true),
        TensorType::Int32 => (reader!(i32, f64::from), true),
        TensorType::Uint32 => (reader!(u32, f64::from), true),
        TensorType::Int64 => (reader!(i64, |value| value as f64), true),
        TensorType::Uint64 => (reader!(u64, |value| value as f64), true),
        _ => return None,
    };
    let quantization = tensor.quantization.filter(|_| is_integer);
    let (scale, zero_point) =
        quantization.map_or((1.0, 0.0), |given| (f64::from(given.scale), f64::from(given.zero_point)));
    Some(bytes.chunks_exact(tensor.element.bits() / 8).map(move |word| scale * (read(word) - zero_point)))
}

/// The same as floats, of which there are none for another type.
pub(crate) fn floats(tensor: &TensorInfo, bytes: &[u8]) -> Vec<f32> {
    let one_by_one =
        |bytes: &[u8]| real_values(tensor, bytes).into_iter().flatten().map(|value| value as f32).collect();
    match tensor.element {
        TensorType::Float32 => bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect(),
        // A detector's output has hundreds of thousands of values, and only 256 different ones.
        TensorType::Int8 | TensorType::Uint8 => {
            let table: Vec<f32> = one_by_one(&std::array::from_fn::<_, 256, _>(|byte| byte as u8));
            let table = &table[..256];
            bytes.iter().map(|&byte| table[usize::from(byte)]).collect()
        }
        _ => one_by_one(bytes),
    }
}

pub(crate) fn is_float(element: TensorType) -> bool {
    matches!(element, TensorType::Float16 | TensorType::Bfloat16 | TensorType::Float32 | TensorType::Float64)
}

/// Collects real numbers as the elements of a tensor, quantized if that has a scale.
pub(crate) struct Quantizer {
    element: TensorType,
    quantization: Option<Quantization>,
    pub(crate) bytes: Vec<u8>,
    /// How many were more than a step outside the quantized range.
    pub(crate) clamped: usize,
}

impl Quantizer {
    pub(crate) fn new(tensor: &TensorInfo) -> Self {
        Self { element: tensor.element, quantization: tensor.quantization, bytes: Vec::new(), clamped: 0 }
    }

    /// The same, but an integer type without a scale takes the nearest value that it has.
    pub(crate) fn rounding(tensor: &TensorInfo) -> Self {
        let quantization = tensor.quantization.or(Some(Quantization { scale: 1.0, zero_point: 0 }));
        Self { quantization, ..Self::new(tensor) }
    }

    pub(crate) fn extend(&mut self, values: impl IntoIterator<Item = f64>) -> Result<(), Error> {
        values.into_iter().try_for_each(|value| self.push(value))
    }

    pub(crate) fn push(&mut self, value: f64) -> Result<(), Error> {
        /// Past this, a float64 may not be the integer that was meant.
        const EXACT: f64 = (1_u64 << 53) as f64 - 1.0;
        let (least, most) = match self.element {
            TensorType::Float16 => return self.append(&f16::from_f64(value).to_le_bytes()),
            TensorType::Bfloat16 => return self.append(&bf16::from_f64(value).to_le_bytes()),
            TensorType::Float32 => return self.append(&(value as f32).to_le_bytes()),
            TensorType::Float64 => return self.append(&value.to_le_bytes()),
            TensorType::Bool => (0.0, 1.0),
            TensorType::Int8 => (i8::MIN.into(), i8::MAX.into()),
            TensorType::Uint8 => (0.0, u8::MAX.into()),
            TensorType::Int16 => (i16::MIN.into(), i16::MAX.into()),
            TensorType::Uint16 => (0.0, u16::MAX.into()),
            TensorType::Int32 => (i32::MIN.into(), i32::MAX.into()),
            TensorType::Uint32 => (0.0, u32::MAX.into()),
            TensorType::Int64 => (-EXACT, EXACT),
            TensorType::Uint64 => (0.0, EXACT),
            other => return Err(Error::UnsupportedType(other)),
        };
        let stored = match self.quantization {
            // In float32, as the QUANTIZE operator does it.
            Some(Quantization { scale, zero_point }) if !value.is_nan() => {
                let steps = f64::from((value as f32 / scale).round()) + f64::from(zero_point);
                self.clamped += usize::from(!(least - 1.0..=most + 1.0).contains(&steps));
                steps.clamp(least, most)
            }
            None if value.fract() == 0.0 && (least..=most).contains(&value) => value,
            _ => return Err(Error::Unrepresentable { value, element: self.element }),
        };
        self.append(&(stored as i64).to_le_bytes()[..self.element.bits() / 8])
    }

    fn append(&mut self, word: &[u8]) -> Result<(), Error> {
        self.bytes.extend_from_slice(word);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_dequantized_and_floats_are_not() {
        let quantization = Some(Quantization { scale: 0.5, zero_point: -2 });
        let values = |element, bytes: &[u8]| {
            real_values(&TensorInfo::new("", element, &[1], quantization), bytes).map(Vec::from_iter)
        };
        assert_eq!(values(TensorType::Int8, &[0xfc]), Some(vec![-1.0]));
        assert_eq!(values(TensorType::Uint8, &[0xfc]), Some(vec![127.0]));
        assert_eq!(values(TensorType::Int16, &[0, 1]), Some(vec![129.0]));
        assert_eq!(values(TensorType::Float16, &[0, 0x3e]), Some(vec![1.5]));
        assert_eq!(values(TensorType::Complex64, &[0; 8]), None);
    }
}
