//! Turns the picture in a request into the model's input.

use std::borrow::Cow;

use edgerun::{Model, TensorInfo, TensorType};
use edgerun_tasks::{ImageShape, InputOptions, Reader, StreamFormat, TaskKind};

/// The pictures that a model takes.
#[derive(Clone)]
pub(crate) struct FrameFormat {
    shape: ImageShape,
    element: TensorType,
    reader: Reader,
}

/// How Frigate has been set to send them.
#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    is_float: bool,
    is_channels_first: bool,
}

impl FrameFormat {
    pub(crate) fn new(model: &Model, inputs: &[TensorInfo], task: TaskKind) -> Option<Self> {
        let [input] = inputs else { return None };
        let mut options = InputOptions::default();
        options.task = Some(task);
        Some(Self {
            shape: ImageShape::of(input)?,
            element: input.element,
            reader: Reader::new(model, inputs, options),
        })
    }

    pub(crate) fn check(&self, shape: &[usize], dtype: &str, length: usize) -> Result<Encoding, String> {
        let ([width, height], channels) = (self.shape.size.map(|side| side as usize), self.shape.channels);
        let is =
            |layout: [usize; 3]| shape.iter().filter(|&&size| size != 1).eq(layout.iter().filter(|&&size| size != 1));
        let is_channels_first = match (is([height, width, channels]), is([channels, height, width])) {
            (true, _) => false,
            (_, true) => true,
            _ => {
                let shown = &shape[..shape.len().min(8)];
                return Err(format!(
                    "the picture has the shape {shown:?}; set Frigate's model.width to {width} and model.height to {height}"
                ));
            }
        };
        let is_float = match dtype {
            "uint8" => false,
            "float32" => true,
            _ => return Err("dtype is neither uint8 nor float32".into()),
        };
        let needed = width * height * channels * if is_float { size_of::<f32>() } else { 1 };
        if length != needed {
            return Err(format!("the picture has {length} bytes, and its shape and dtype take {needed}"));
        }
        Ok(Encoding { is_float, is_channels_first })
    }

    /// `bytes` must have passed [`check`](Self::check).
    pub(crate) fn tensor_of<'a>(&self, bytes: &'a [u8], encoding: Encoding) -> Result<Cow<'a, [u8]>, String> {
        let in_layout = |bytes: Cow<'a, [u8]>, width: usize, is_channels_first: bool| match (
            encoding.is_channels_first,
            is_channels_first,
        ) {
            (true, false) => transposed(&bytes, width, self.shape.channels).into(),
            (false, true) => transposed(&bytes, width, bytes.len() / width / self.shape.channels).into(),
            _ => bytes,
        };
        if encoding.is_float && self.element == TensorType::Float32 {
            return Ok(in_layout(bytes.into(), size_of::<f32>(), self.shape.is_channels_first));
        }
        let pixels = if encoding.is_float { levels(bytes).into() } else { Cow::from(bytes) };
        match self.element {
            // As Frigate's own Coral detector feeds them.
            TensorType::Uint8 => Ok(in_layout(pixels, 1, self.shape.is_channels_first)),
            TensorType::Int8 => {
                Ok(in_layout(pixels, 1, self.shape.is_channels_first).iter().map(|level| level ^ 0x80).collect())
            }
            _ => self.normalized(&in_layout(pixels, 1, false)),
        }
    }

    fn normalized(&self, pixels: &[u8]) -> Result<Cow<'static, [u8]>, String> {
        let stream = self.reader.stream(pixels, Some(StreamFormat::Pixels(None)));
        let input = stream.and_then(|mut stream| stream.next().transpose()).map_err(|error| error.to_string())?;
        Ok(input.iter().flat_map(|input| input.tensors(0)).collect::<Vec<_>>().concat().into())
    }
}

/// Swaps the rows and columns of a matrix whose elements have `width` bytes.
fn transposed(bytes: &[u8], width: usize, rows: usize) -> Vec<u8> {
    let row_length = bytes.len() / rows;
    let mut result = Vec::with_capacity(bytes.len());
    for column in (0..row_length).step_by(width) {
        bytes.chunks_exact(row_length).for_each(|row| result.extend(&row[column..][..width]));
    }
    result
}

/// Frigate's floats run to 1 or to 255, and it does not say which.
fn levels(bytes: &[u8]) -> Vec<u8> {
    let values = bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word));
    let gain = if values.clone().any(|value| value > 1.0) { 1.0 } else { 255.0 };
    values.map(|value| (value * gain).round() as u8).collect()
}

#[cfg(test)]
mod tests {
    use edgerun_test_support::sample;

    use super::*;

    const INTERLEAVED: [u8; 12] = [0, 51, 255, 0, 51, 255, 0, 51, 255, 0, 51, 255];
    const PLANAR: [u8; 12] = [0, 0, 0, 0, 51, 51, 51, 51, 255, 255, 255, 255];

    fn convert(element: TensorType, model_shape: [usize; 4], shape: [usize; 4], dtype: &str, bytes: &[u8]) -> Vec<u8> {
        let model = Model::open(sample("model.tflite")).unwrap();
        let format =
            FrameFormat::new(&model, &[TensorInfo::new("", element, &model_shape, None)], TaskKind::Ssd).unwrap();
        format.tensor_of(bytes, format.check(&shape, dtype, bytes.len()).unwrap()).unwrap().into_owned()
    }

    #[test]
    fn every_layout_and_dtype_of_frigate_gives_the_same_tensor() {
        let layouts = [
            ([1, 2, 2, 3], INTERLEAVED),
            ([2, 2, 1, 3], INTERLEAVED),
            ([2, 2, 3, 1], INTERLEAVED),
            ([1, 3, 2, 2], PLANAR),
        ];
        for (shape, pixels) in layouts {
            let floats = |top: f32| pixels.map(|level| (f32::from(level) * top / 255.0).to_le_bytes()).concat();
            for (dtype, bytes) in [("uint8", pixels.to_vec()), ("float32", floats(1.0)), ("float32", floats(255.0))] {
                assert_eq!(convert(TensorType::Uint8, [1, 2, 2, 3], shape, dtype, &bytes), INTERLEAVED);
                assert_eq!(
                    convert(TensorType::Int8, [1, 3, 2, 2], shape, dtype, &bytes),
                    PLANAR.map(|level| level ^ 0x80)
                );
            }
        }
    }

    #[test]
    fn a_float_model_gets_bytes_normalized_and_floats_as_they_are() {
        let (shape, reals) = ([1, 2, 2, 3], [-1.0, -0.6, 1.0].map(f32::to_le_bytes).concat().repeat(4));
        assert_eq!(convert(TensorType::Float32, shape, shape, "uint8", &INTERLEAVED), reals);
        assert_eq!(convert(TensorType::Float32, shape, shape, "float32", &reals), reals);
        let planes = [-1.0f32, -0.6, 1.0].map(|real| real.to_le_bytes().repeat(4)).concat();
        assert_eq!(convert(TensorType::Float32, shape, [1, 3, 2, 2], "float32", &planes), reals);
        assert_eq!(convert(TensorType::Float32, shape, [1, 3, 2, 2], "uint8", &PLANAR), reals);
    }
}
