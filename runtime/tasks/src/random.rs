use edgerun_session::{TensorInfo, TensorType};
use half::{bf16, f16};

use crate::Error;

/// A seeded source of input tensors, for running a model without data.
#[derive(Clone, Debug)]
pub struct RandomTensors(fastrand::Rng);

impl RandomTensors {
    /// Equal seeds give equal tensors.
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// The bytes of a tensor. Floats lie in -1..1 and integers of up to 16 bits cover their range. Wider integers are
    /// usually indices or counts, so they are 0 or 1, like booleans.
    pub fn draw(&mut self, tensor: &TensorInfo) -> Result<Vec<u8>, Error> {
        use TensorType::*;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(tensor.byte_count()).map_err(|_| Error::OutOfMemory(tensor.clone()))?;
        bytes.resize(tensor.byte_count(), 0);
        match tensor.element {
            Float16 => self.fill_reals(&mut bytes, |real| f16::from_f32(real).to_le_bytes()),
            Bfloat16 => self.fill_reals(&mut bytes, |real| bf16::from_f32(real).to_le_bytes()),
            Float32 | Complex64 => self.fill_reals(&mut bytes, f32::to_le_bytes),
            Float64 | Complex128 => self.fill_reals(&mut bytes, |real| f64::from(real).to_le_bytes()),
            Bool | Int32 | Uint32 | Int64 | Uint64 => {
                bytes.iter_mut().step_by(tensor.element.bits() / 8).for_each(|low| *low = self.0.bool().into());
            }
            _ => self.0.fill(&mut bytes),
        }
        Ok(bytes)
    }

    fn fill_reals<const N: usize>(&mut self, bytes: &mut [u8], encode: impl Fn(f32) -> [u8; N]) {
        bytes.as_chunks_mut().0.fill_with(|| encode(self.0.f32() * 2.0 - 1.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::real_values;

    #[test]
    fn the_seed_decides_the_tensor() {
        let tensor = TensorInfo::new("", TensorType::Int8, &[64], None);
        let draw = |seed| RandomTensors::new(seed).draw(&tensor).unwrap();
        assert_eq!(draw(1), draw(1));
        assert_ne!(draw(1), draw(2));
    }

    #[test]
    fn values_span_the_range_for_their_type() {
        use TensorType::*;
        let ranges =
            [(Uint8, 0, 255), (Float16, -1, 1), (Float32, -1, 1), (Float64, -1, 1), (Bool, 0, 1), (Int64, 0, 1)];
        for (element, least, greatest) in ranges {
            let tensor = TensorInfo::new("", element, &[10_000], None);
            let bytes = RandomTensors::new(0).draw(&tensor).unwrap();
            let extreme = |pick: fn(f64, f64) -> f64| real_values(&tensor, &bytes).unwrap().reduce(pick).unwrap();
            assert!((extreme(f64::min) - f64::from(least)).abs() < 0.01, "{element}");
            assert!((extreme(f64::max) - f64::from(greatest)).abs() < 0.01, "{element}");
        }
    }
}
