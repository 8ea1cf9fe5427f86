use edgerun_session::{TensorInfo, TensorType};
use half::{bf16, f16};

/// The numbers that `bytes` stand for, dequantized. `None` if the type of `tensor` is not a real number.
pub fn real_values(tensor: &TensorInfo, bytes: &[u8]) -> Option<Vec<f64>> {
    let integers = match tensor.element {
        TensorType::Float16 => return Some(each(bytes, |word| f16::from_le_bytes(word).to_f64())),
        TensorType::Bfloat16 => return Some(each(bytes, |word| bf16::from_le_bytes(word).to_f64())),
        TensorType::Float32 => return Some(each(bytes, f32::from_le_bytes)),
        TensorType::Float64 => return Some(each(bytes, f64::from_le_bytes)),
        TensorType::Bool | TensorType::Uint8 => each(bytes, u8::from_le_bytes),
        TensorType::Int8 => each(bytes, i8::from_le_bytes),
        TensorType::Int16 => each(bytes, i16::from_le_bytes),
        TensorType::Uint16 => each(bytes, u16::from_le_bytes),
        TensorType::Int32 => each(bytes, i32::from_le_bytes),
        TensorType::Uint32 => each(bytes, u32::from_le_bytes),
        TensorType::Int64 => each(bytes, |word| i64::from_le_bytes(word) as f64),
        TensorType::Uint64 => each(bytes, |word| u64::from_le_bytes(word) as f64),
        _ => return None,
    };
    let Some(quantization) = tensor.quantization else { return Some(integers) };
    let (scale, zero_point) = (f64::from(quantization.scale), f64::from(quantization.zero_point));
    Some(integers.into_iter().map(|stored| scale * (stored - zero_point)).collect())
}

fn each<const N: usize, T: Into<f64>>(bytes: &[u8], decode: impl Fn([u8; N]) -> T) -> Vec<f64> {
    bytes.as_chunks().0.iter().map(|&word| decode(word).into()).collect()
}

#[cfg(test)]
mod tests {
    use edgerun_session::Quantization;

    use super::*;

    #[test]
    fn integers_are_dequantized_and_floats_are_not() {
        let quantization = Some(Quantization { scale: 0.5, zero_point: -2 });
        let values = |element, bytes: &[u8]| real_values(&TensorInfo::new("", element, &[1], quantization), bytes);
        assert_eq!(values(TensorType::Int8, &[0xfc]), Some(vec![-1.0]));
        assert_eq!(values(TensorType::Uint8, &[0xfc]), Some(vec![127.0]));
        assert_eq!(values(TensorType::Int16, &[0, 1]), Some(vec![129.0]));
        assert_eq!(values(TensorType::Float16, &[0, 0x3e]), Some(vec![1.5]));
        assert_eq!(values(TensorType::Complex64, &[0; 8]), None);
    }
}
