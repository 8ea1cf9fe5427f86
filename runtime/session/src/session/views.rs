//! A session's tensors as slices of their own type, and as real numbers.

use super::Session;
use crate::{Element, Error, Quantization, Quantized, TensorInfo, TensorType};

impl Session {
    /// The elements of input `index`. `T` must be its type.
    pub fn input<T: Element>(&self, index: usize) -> Result<&[T], Error> {
        check_type::<T>(self.inputs().get(index))?;
        self.input_bytes(index).map(bytemuck::cast_slice)
    }

    /// The elements of input `index`, to fill. `T` must be its type.
    pub fn input_mut<T: Element>(&mut self, index: usize) -> Result<&mut [T], Error> {
        check_type::<T>(self.inputs().get(index))?;
        self.input_bytes_mut(index).map(bytemuck::cast_slice_mut)
    }

    /// Copies `values` into input `index`. They must have its type and its length.
    pub fn set_input<T: Element>(&mut self, index: usize, values: &[T]) -> Result<(), Error> {
        self.fill(index, values, |value| value)
    }

    /// Copies `bytes` into input `index`, of any type. They must have its length.
    pub fn set_input_bytes(&mut self, index: usize, bytes: &[u8]) -> Result<(), Error> {
        let input = self.input_bytes_mut(index)?;
        if input.len() != bytes.len() {
            return Err(Error::WrongLengths { found: vec![bytes.len()], needed: vec![input.len()] });
        }
        input.copy_from_slice(bytes);
        Ok(())
    }

    /// Fills input `index` with the stored values that are nearest to `reals`. A float32 input takes them as they are.
    pub fn quantize_input(&mut self, index: usize, reals: &[f32]) -> Result<(), Error> {
        match self.inputs().get(index).and_then(|input| Some((input.element, input.quantization?))) {
            Some((TensorType::Uint8, given)) => self.fill(index, reals, |real| given.quantize::<u8>(real)),
            Some((TensorType::Int8, given)) => self.fill(index, reals, |real| given.quantize::<i8>(real)),
            Some((TensorType::Int16, given)) => self.fill(index, reals, |real| given.quantize::<i16>(real)),
            Some((TensorType::Int32, given)) => self.fill(index, reals, |real| given.quantize::<i32>(real)),
            _ => self.set_input(index, reals),
        }
    }

    /// The elements of output `index`. `T` must be its type.
    pub fn output<T: Element>(&self, index: usize) -> Result<&[T], Error> {
        check_type::<T>(self.outputs().get(index))?;
        self.output_bytes(index).map(bytemuck::cast_slice)
    }

    /// The real values of output `index`, which must be quantized or float32. Unlike [`output`](Self::output), this allocates.
    pub fn dequantize_output(&self, index: usize) -> Result<Vec<f32>, Error> {
        match self.outputs().get(index).and_then(|output| Some((output.element, output.quantization?))) {
            Some((TensorType::Uint8, given)) => self.reals::<u8>(index, given),
            Some((TensorType::Int8, given)) => self.reals::<i8>(index, given),
            Some((TensorType::Int16, given)) => self.reals::<i16>(index, given),
            Some((TensorType::Int32, given)) => self.reals::<i32>(index, given),
            _ => self.output(index).map(Vec::from),
        }
    }

    fn fill<V: Copy, T: Element>(&mut self, index: usize, values: &[V], convert: impl Fn(V) -> T) -> Result<(), Error> {
        let elements = self.input_mut::<T>(index)?;
        if elements.len() != values.len() {
            return Err(Error::WrongCount { index, found: values.len(), needed: elements.len() });
        }
        elements.iter_mut().zip(values).for_each(|(element, &value)| *element = convert(value));
        Ok(())
    }

    fn reals<T: Quantized>(&self, index: usize, quantization: Quantization) -> Result<Vec<f32>, Error> {
        Ok(self.output::<T>(index)?.iter().map(|&stored| quantization.dequantize(stored)).collect())
    }
}

fn check_type<T: Element>(tensor: Option<&TensorInfo>) -> Result<(), Error> {
    match tensor {
        Some(tensor) if tensor.element != T::TYPE => Err(Error::WrongType { found: tensor.element, asked: T::TYPE }),
        _ => Ok(()),
    }
}
