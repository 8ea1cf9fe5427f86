//! Turns a picture into the tensor that a model takes.

use std::fmt;

use edgerun_model::{Metadata, Model};
use edgerun_session::{Quantization, TensorInfo, TensorType};
use image::DynamicImage;
use image::imageops::{FilterType, resize};

use crate::Error;

/// Maps 0..=255 to -1..=1, as most published models expect.
const DEFAULT_MEAN_AND_DEVIATION: f32 = 127.5;

/// Resizing takes memory in step with the size that the model asks for.
const MAX_SIDE: u32 = 8192;

/// The size, channels and scaling of an image input. It displays as a description for the user.
#[derive(Clone, Debug, PartialEq)]
pub struct PixelFormat {
    width: u32,
    height: u32,
    channels: usize,
    element: TensorType,
    quantization: Option<Quantization>,
    scaling: Scaling,
}

#[derive(Clone, Debug, PartialEq)]
enum Scaling {
    /// Black is the least value of an 8-bit type, and white its greatest.
    FullRange,
    /// `(pixel - mean) / deviation`, with one number or one for each channel.
    Normalized { means: Vec<f32>, deviations: Vec<f32>, is_default: bool },
}

impl PixelFormat {
    pub(crate) fn of_input(model: &Model<'_>, position: usize, tensor: &TensorInfo) -> Result<Self, Error> {
        let declared = Metadata::read(model)?.input(position)?.normalization()?;
        Self::new(tensor, declared.map(|found| (found.means.iter().collect(), found.deviations.iter().collect())))
    }

    fn new(tensor: &TensorInfo, normalization: Option<(Vec<f32>, Vec<f32>)>) -> Result<Self, Error> {
        let refusal = || Error::NotAnImageInput(tensor.clone());
        let (height, width, channels) = match tensor.shape[..] {
            [1, height, width, channels @ (1 | 3)] if height.min(width) > 0 => (height, width, channels),
            [height, width, channels @ (1 | 3)] if height.min(width) > 1 => (height, width, channels),
            [1, height, width] if height.min(width) > 1 => (height, width, 1),
            _ => return Err(refusal()),
        };
        let (element, quantization) = (tensor.element, tensor.quantization);
        let scaling = match (element, quantization, normalization) {
            // Integers without a scale cannot hold normalized values: such a model normalizes them itself.
            (TensorType::Uint8 | TensorType::Int8, None, _) | (TensorType::Uint8 | TensorType::Int8, _, None) => {
                Scaling::FullRange
            }
            (TensorType::Uint8 | TensorType::Int8 | TensorType::Int16, Some(_), normalization)
            | (TensorType::Float32, _, normalization) => Scaling::normalized(normalization, channels)?,
            _ => return Err(refusal()),
        };
        let side = |size: usize| u32::try_from(size).ok().filter(|&size| size <= MAX_SIDE).ok_or_else(refusal);
        Ok(Self { width: side(width)?, height: side(height)?, channels, element, quantization, scaling })
    }

    /// Stretches `photo` to the input's size. Transparency is ignored.
    pub(crate) fn tensor_of(&self, photo: &DynamicImage) -> Vec<u8> {
        let pixels = match self.channels {
            1 => resize(&photo.to_luma8(), self.width, self.height, FilterType::Triangle).into_raw(),
            _ => resize(&photo.to_rgb8(), self.width, self.height, FilterType::Triangle).into_raw(),
        };
        match &self.scaling {
            Scaling::FullRange if self.element == TensorType::Uint8 => pixels,
            Scaling::FullRange => pixels.into_iter().map(|pixel| pixel.wrapping_sub(128)).collect(),
            Scaling::Normalized { means, deviations, .. } => {
                let channels = means.iter().cycle().zip(deviations.iter().cycle());
                self.stored(
                    pixels.into_iter().zip(channels).map(|(pixel, (mean, std))| (f32::from(pixel) - mean) / std),
                )
            }
        }
    }

    fn stored(&self, reals: impl Iterator<Item = f32>) -> Vec<u8> {
        let Quantization { scale, zero_point } =
            self.quantization.unwrap_or(Quantization { scale: 1.0, zero_point: 0 });
        // The casts below saturate.
        let steps = |real: f32| (real / scale).round() + zero_point as f32;
        match self.element {
            TensorType::Uint8 => reals.map(|real| steps(real) as u8).collect(),
            TensorType::Int8 => reals.map(|real| (steps(real) as i8).cast_unsigned()).collect(),
            TensorType::Int16 => reals.flat_map(|real| (steps(real) as i16).to_le_bytes()).collect(),
            _ => reals.flat_map(f32::to_le_bytes).collect(),
        }
    }
}

impl Scaling {
    fn normalized(declared: Option<(Vec<f32>, Vec<f32>)>, channels: usize) -> Result<Self, Error> {
        let is_default = declared.is_none();
        let (means, deviations) =
            declared.unwrap_or_else(|| (vec![DEFAULT_MEAN_AND_DEVIATION], vec![DEFAULT_MEAN_AND_DEVIATION]));
        let fits = |list: &[f32]| [1, channels].contains(&list.len()) && list.iter().all(|value| value.is_finite());
        if !fits(&means) || !fits(&deviations) || deviations.contains(&0.0) {
            return Err(Error::Normalization { means, deviations, channels });
        }
        Ok(Self::Normalized { means, deviations, is_default })
    }
}

impl fmt::Display for PixelFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colour = if self.channels == 1 { "grey" } else { "RGB" };
        write!(formatter, "{} x {} {colour}, ", self.width, self.height)?;
        match &self.scaling {
            Scaling::FullRange => write!(formatter, "over the full range of {} (the default)", self.element),
            Scaling::Normalized { means, deviations, is_default } => {
                let source = if *is_default { "the default" } else { "from the model's metadata" };
                write!(formatter, "with mean {means:?} and std {deviations:?} ({source})")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use TensorType::{Float32, Int8, Int16, Int32, Uint8};
    use image::{Rgb, RgbImage};

    use super::*;

    fn convert(
        element: TensorType,
        quantization: Option<(f32, i32)>,
        normalization: Option<(&[f32], &[f32])>,
    ) -> Result<Vec<u8>, Error> {
        let quantization = quantization.map(|(scale, zero_point)| Quantization { scale, zero_point });
        let tensor = TensorInfo::new("", element, &[1, 1, 1, 3], quantization);
        let format = PixelFormat::new(&tensor, normalization.map(|(means, stds)| (means.to_vec(), stds.to_vec())))?;
        Ok(format.tensor_of(&RgbImage::from_pixel(5, 4, Rgb([0, 51, 255])).into()))
    }

    #[test]
    fn defaults_depend_on_the_type() {
        assert_eq!(convert(Uint8, Some((0.5, 3)), None).unwrap(), [0, 51, 255]);
        assert_eq!(convert(Int8, Some((0.5, 3)), None).unwrap(), [-128, -77, 127].map(i8::cast_unsigned));
        let words = [-1000, -600, 1000].map(i16::to_le_bytes).concat();
        assert_eq!(convert(Int16, Some((0.001, 0)), None).unwrap(), words);
        assert_eq!(convert(Float32, None, None).unwrap(), [-1.0, -0.6, 1.0].map(f32::to_le_bytes).concat());
    }

    #[test]
    fn each_channel_is_normalized_then_quantized_and_clamped() {
        let normalization = Some((&[10.0, 1.0, 0.0][..], &[2.0, 5.0, 1.0][..]));
        assert_eq!(convert(Int8, Some((0.5, 3)), normalization).unwrap(), [-7, 23, 127].map(i8::cast_unsigned));
        assert_eq!(convert(Uint8, Some((0.5, 3)), normalization).unwrap(), [0, 23, 255]);
        assert_eq!(convert(Uint8, None, normalization).unwrap(), [0, 51, 255]);
    }

    #[test]
    fn unusable_normalization_is_refused() {
        let cases: [(&[f32], &[f32]); 4] = [(&[], &[]), (&[1.0, 2.0], &[1.0]), (&[1.0], &[0.0]), (&[f32::NAN], &[1.0])];
        for case in cases {
            assert!(matches!(convert(Float32, None, Some(case)), Err(Error::Normalization { .. })), "{case:?}");
        }
    }

    #[test]
    fn only_image_shapes_and_types_take_a_photo() {
        let photo = RgbImage::new(9, 7).into();
        for shape in [&[1, 4, 6, 3][..], &[1, 4, 6, 1], &[4, 6, 3], &[1, 4, 6]] {
            let tensor = TensorInfo::new("", Float32, shape, None);
            let format = PixelFormat::new(&tensor, None).unwrap();
            assert_eq!((format.width, format.height, format.tensor_of(&photo).len()), (6, 4, tensor.byte_count()));
        }
        for shape in [&[1, 3, 8, 8][..], &[2, 8, 8, 3], &[1, 0, 8, 3], &[1, 640], &[1, 1, 257]] {
            let refused = PixelFormat::new(&TensorInfo::new("", Uint8, shape, None), None);
            assert!(matches!(refused, Err(Error::NotAnImageInput(_))), "{shape:?}");
        }
        assert!(matches!(convert(Int32, None, None), Err(Error::NotAnImageInput(_))));
    }
}
