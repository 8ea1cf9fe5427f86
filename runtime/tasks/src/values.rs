use edgerun_session::{TensorInfo, TensorType};
use half::{bf16, f16};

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

#[cfg(test)]
mod tests {
    use edgerun_session::Quantization;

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
