//! Turns a picture into the tensor that a model takes.

use edgerun_session::{TensorInfo, TensorType};
use image::{DynamicImage, GenericImageView};

use super::{Fit, Input, InputOptions, Origin, Photo, Series};
use crate::values::{Quantizer, is_float};
use crate::{Error, TaskKind};

/// Resizing takes memory in step with the size that the model asks for.
const MAX_SIDE: usize = 8192;
/// The grey of the bars that YOLO models are trained with.
const YOLO_FILL: u8 = 114;

/// The layout of a tensor that holds one picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageShape {
    /// Width and height.
    pub size: [u32; 2],
    /// 1 for grey, or 3 for RGB.
    pub channels: usize,
    /// Whether each channel is a plane of its own.
    pub is_channels_first: bool,
}

impl ImageShape {
    /// That of `tensor`, if it has the shape of a picture.
    pub fn of(tensor: &TensorInfo) -> Option<Self> {
        let (height, width, channels, is_channels_first) = match tensor.shape[..] {
            [1, height, width, channels @ (1 | 3)] if height.min(width) > 0 => (height, width, channels, false),
            [height, width, channels @ (1 | 3)] if height.min(width) > 1 => (height, width, channels, false),
            [1, channels @ (1 | 3), height, width] | [channels @ (1 | 3), height, width] if height.min(width) > 1 => {
                (height, width, channels, true)
            }
            _ => return None,
        };
        (height.max(width) <= MAX_SIDE).then_some(Self {
            size: [width as u32, height as u32],
            channels,
            is_channels_first,
        })
    }
}

/// How pictures become the values of one input.
#[derive(Clone, Debug)]
pub(super) struct PixelFormat {
    tensor: TensorInfo,
    pub(super) shape: ImageShape,
    fit: Fit,
    fill: u8,
    /// For each channel, the elements that its 256 levels become.
    levels: Vec<Vec<u8>>,
    scaling: String,
}

impl PixelFormat {
    pub(super) fn new(
        tensor: &TensorInfo,
        declared: Option<(Vec<f32>, Vec<f32>)>,
        options: &InputOptions,
    ) -> Result<Self, Error> {
        use TensorType::{Int8, Int16, Int32, Uint8};
        let is_usable = is_float(tensor.element) || [Uint8, Int8, Int16, Int32].contains(&tensor.element);
        let shape =
            ImageShape::of(tensor).filter(|_| is_usable).ok_or_else(|| Error::NotAnImageInput(tensor.clone()))?;
        // Integers without a scale cannot hold normalized values: such a model normalizes them itself.
        let holds_reals = is_float(tensor.element) || tensor.quantization.is_some();
        let declared = declared.filter(|_| holds_reals);
        let is_byte = [Uint8, Int8].contains(&tensor.element);
        let default = |mean: f32, deviation: f32| Some((vec![mean], vec![deviation], "the default"));
        let normalization = match (options.means.clone(), options.deviations.clone(), declared) {
            (None, None, Some((means, deviations))) => Some((means, deviations, "from the model's metadata")),
            (None, None, None) => match options.task {
                Some(TaskKind::Yolo) if holds_reals && !is_byte => default(0.0, 255.0),
                _ if is_byte => None,
                Some(TaskKind::Pose) => default(0.0, 1.0),
                _ if holds_reals => default(127.5, 127.5),
                _ => default(0.0, 1.0),
            },
            (means, deviations, declared) => {
                let (other_means, other_deviations) = declared.unwrap_or((vec![0.0], vec![1.0]));
                Some((means.unwrap_or(other_means), deviations.unwrap_or(other_deviations), "as given"))
            }
        };
        let (levels, scaling) = match normalization {
            Some((means, deviations, origin)) => {
                let scaling = format!("with mean {means:?} and std {deviations:?} ({origin})");
                (normalized_levels(tensor, shape.channels, means, deviations, origin)?, scaling)
            }
            None => {
                let black = if tensor.element == Int8 { 128 } else { 0 };
                let levels = Vec::from_iter((0..=u8::MAX).map(|level| level ^ black));
                (vec![levels; shape.channels], format!("over the full range of {} (the default)", tensor.element))
            }
        };
        let (fit, fill) = match options.task {
            Some(TaskKind::Yolo) => (Fit::Letterbox, YOLO_FILL),
            Some(TaskKind::Pose) => (Fit::Letterbox, 0),
            _ => (Fit::Stretch, 0),
        };
        Ok(Self { tensor: tensor.clone(), shape, fit: options.fit.unwrap_or(fit), fill, levels, scaling })
    }

    /// Transparency is ignored.
    pub(super) fn input_of(&self, picture: &DynamicImage, photo: Option<Photo>) -> Result<Input, Error> {
        let ImageShape { size, channels, is_channels_first } = self.shape;
        let (pixels, frame) = match (channels, picture.as_rgb8()) {
            (1, _) => self.fit.apply(&picture.to_luma8(), size, self.fill),
            (_, Some(rgb)) => self.fit.apply(rgb, size, self.fill),
            (_, None) => self.fit.apply(&picture.to_rgb8(), size, self.fill),
        };
        let (word, area) = (self.tensor.element.bits() / 8, pixels.len() / channels);
        let mut bytes = vec![0; self.tensor.byte_count()];
        for (place, pixel) in pixels.chunks_exact(channels).enumerate() {
            for (channel, (&level, levels)) in pixel.iter().zip(&self.levels).enumerate() {
                let at = if is_channels_first { channel * area + place } else { place * channels + channel };
                bytes[at * word..][..word].copy_from_slice(&levels[usize::from(level) * word..][..word]);
            }
        }
        let colour = if channels == 1 { "grey" } else { "RGB" };
        let conversion = format!("photos are {} to {} x {} {colour}, {}", self.fit, size[0], size[1], self.scaling);
        let input = Input::new(vec![Series::of(&self.tensor, bytes)], 1, Origin::Picture { frame, photo });
        let is_see_through = picture.has_alpha() && picture.pixels().any(|(_, _, pixel)| pixel[3] < 128);
        let warnings =
            Vec::from_iter(is_see_through.then(|| "its transparent parts are taken as if they were opaque".into()));
        Ok(Input { conversion: Some(conversion), warnings, ..input })
    }
}

fn normalized_levels(
    tensor: &TensorInfo,
    channels: usize,
    means: Vec<f32>,
    deviations: Vec<f32>,
    origin: &'static str,
) -> Result<Vec<Vec<u8>>, Error> {
    let fits = |list: &[f32]| [1, channels].contains(&list.len()) && list.iter().all(|value| value.is_finite());
    if !fits(&means) || !fits(&deviations) || deviations.contains(&0.0) {
        return Err(Error::Normalization { means, deviations, origin, channels });
    }
    let levels = |(mean, deviation): (&f32, &f32)| {
        let mut quantizer = Quantizer::rounding(tensor);
        quantizer.extend((0..=u8::MAX).map(|level| f64::from((f32::from(level) - mean) / deviation)))?;
        Ok(quantizer.bytes)
    };
    means.iter().cycle().zip(deviations.iter().cycle()).take(channels).map(levels).collect()
}

#[cfg(test)]
mod tests {
    use TensorType::{Bool, Float32, Int8, Int16, Int32, Uint8};
    use edgerun_session::Quantization;
    use image::{Rgb, RgbImage};

    use super::*;

    type Normalization<'a> = Option<(&'a [f32], &'a [f32])>;

    fn convert_with(tensor: &TensorInfo, declared: Normalization, options: &InputOptions) -> Result<Vec<u8>, Error> {
        let format = PixelFormat::new(tensor, declared.map(|(means, stds)| (means.to_vec(), stds.to_vec())), options)?;
        let input = format.input_of(&RgbImage::from_pixel(4, 4, Rgb([0, 51, 255])).into(), None)?;
        Ok(input.tensors(0).next().unwrap().to_vec())
    }

    fn convert(
        element: TensorType,
        quantization: Option<(f32, i32)>,
        declared: Normalization,
    ) -> Result<Vec<u8>, Error> {
        let quantization = quantization.map(|(scale, zero_point)| Quantization { scale, zero_point });
        convert_with(&TensorInfo::new("", element, &[1, 1, 1, 3], quantization), declared, &InputOptions::default())
    }

    #[test]
    fn options_go_before_metadata_and_that_before_the_task() {
        let tensor = TensorInfo::new("", Float32, &[1, 1, 1, 3], None);
        let green = |declared, task, means| {
            let bytes = convert_with(&tensor, declared, &InputOptions { task, means, ..Default::default() }).unwrap();
            f32::from_le_bytes(bytes[4..8].try_into().unwrap())
        };
        let declared = Some((&[1.0][..], &[2.0][..]));
        assert_eq!(green(None, Some(TaskKind::Yolo), None), 0.2);
        assert_eq!(green(None, Some(TaskKind::Pose), None), 51.0);
        assert_eq!(green(declared, Some(TaskKind::Yolo), None), 25.0);
        assert_eq!(green(declared, None, Some(vec![11.0])), 20.0);
        assert_eq!(green(None, None, Some(vec![11.0])), 40.0);
    }

    #[test]
    fn channels_come_first_where_the_shape_says_so() {
        let planes = convert_with(&TensorInfo::new("", Uint8, &[1, 3, 2, 2], None), None, &InputOptions::default());
        assert_eq!(planes.unwrap(), [[0; 4], [51; 4], [255; 4]].concat());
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
        let size = |shape| ImageShape::of(&TensorInfo::new("", Uint8, shape, None)).map(|shape| shape.size);
        for shape in [&[1, 4, 6, 3][..], &[1, 4, 6, 1], &[4, 6, 3], &[1, 4, 6], &[1, 3, 4, 6], &[1, 1, 4, 6]] {
            assert_eq!(size(shape), Some([6, 4]), "{shape:?}");
        }
        for shape in [&[1, 4, 8, 8][..], &[2, 8, 8, 3], &[1, 0, 8, 3], &[1, 640], &[1, 1, 257], &[1, 9000, 8, 3]] {
            assert_eq!(size(shape), None, "{shape:?}");
        }
        assert_eq!(convert(Int32, None, None).unwrap(), [0, 51, 255].map(i32::to_le_bytes).concat());
        assert!(matches!(convert(Bool, None, None), Err(Error::NotAnImageInput(_))));
    }
}
