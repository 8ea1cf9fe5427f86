//! Turns a picture into the tensor that a model takes.

use edgerun_session::{TensorInfo, TensorType};

use super::{Fit, Pixels};
use crate::input::scaling::{Evidence, Scaling, ScalingSource, Ultralytics};
use crate::input::{Input, InputOptions, Origin, Photo, Series};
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
pub(in crate::input) struct PixelFormat {
    tensor: TensorInfo,
    pub(in crate::input) shape: ImageShape,
    fit: Fit,
    fill: u8,
    /// For each channel.
    levels: Vec<Levels>,
    scaling: Scaling,
}

/// What the 256 levels of one channel become.
#[derive(Clone, Debug)]
struct Levels {
    /// An element of the tensor for each.
    elements: Vec<u8>,
    is_clamped: [bool; 256],
}

impl PixelFormat {
    pub(in crate::input) fn new(
        tensor: &TensorInfo,
        evidence: Evidence,
        options: &InputOptions,
    ) -> Result<Self, Error> {
        use TensorType::{Int8, Int16, Int32, Uint8};
        let is_usable = is_float(tensor.element) || [Uint8, Int8, Int16, Int32].contains(&tensor.element);
        let shape =
            ImageShape::of(tensor).filter(|_| is_usable).ok_or_else(|| Error::NotAnImageInput(tensor.clone()))?;
        let scaling = Scaling::choose(tensor, shape.channels, &evidence, options)?;
        let levels = (0..shape.channels).map(|channel| Levels::new(tensor, &scaling, channel, &evidence));
        let levels = levels.collect::<Result<_, _>>()?;
        let (fit, fill) = match (evidence.ultralytics, options.task) {
            (Some(Ultralytics::Classifier), _) => (Fit::Crop, YOLO_FILL),
            (Some(Ultralytics::Detector), _) | (None, Some(TaskKind::Yolo | TaskKind::Obb)) => {
                (Fit::Letterbox, YOLO_FILL)
            }
            (None, Some(TaskKind::Pose)) => (Fit::Letterbox, 0),
            (Some(Ultralytics::RtDetr), _) | (None, _) => (Fit::Stretch, 0),
        };
        Ok(Self { tensor: tensor.clone(), shape, fit: options.fit.unwrap_or(fit), fill, levels, scaling })
    }

    pub(in crate::input) fn input_of(&self, picture: &Pixels, photo: Option<Photo>) -> Input {
        let ImageShape { size, channels, .. } = self.shape;
        let (pixels, frame) = self.fit.apply(picture, size, channels, self.fill);
        let bytes = match self.tensor.element.bits() / 8 {
            1 => self.elements::<1>(&pixels),
            2 => self.elements::<2>(&pixels),
            4 => self.elements::<4>(&pixels),
            _ => self.elements::<8>(&pixels),
        };
        let is_clamped = self.levels.iter().enumerate().any(|(channel, levels)| {
            let mut own = pixels[channel..].iter().step_by(channels);
            levels.is_clamped.contains(&true) && own.any(|&level| levels.is_clamped[usize::from(level)])
        });
        let colour = if channels == 1 { "grey" } else { "RGB" };
        let conversion = format!("photos are {} to {} x {} {colour}, {}", self.fit, size[0], size[1], self.scaling);
        let clamping = is_clamped.then(|| self.clamping_warning());
        Input {
            conversion: Some(conversion),
            conversion_warnings: self.scaling.doubt(channels).into_iter().chain(clamping).collect(),
            scaling: Some(self.scaling.clone()),
            ..Input::new(vec![Series::of(&self.tensor, bytes)], 1, Origin::Picture { frame, photo })
        }
    }

    /// Scales, quantizes and reorders in one pass, by looking each level up. An element has `BYTES` bytes.
    fn elements<const BYTES: usize>(&self, pixels: &[u8]) -> Vec<u8> {
        let table = |channel: usize| -> &[[u8; BYTES]; 256] {
            self.levels[channel].elements.as_chunks().0.try_into().expect("there is an element for each level")
        };
        let channels = self.shape.channels;
        if channels == 3 && !self.shape.is_channels_first {
            let [reds, greens, blues] = [0, 1, 2].map(table);
            let pixel = |&[red, green, blue]: &[u8; 3]| {
                [reds[usize::from(red)], greens[usize::from(green)], blues[usize::from(blue)]]
            };
            return Vec::from_iter(pixels.as_chunks().0.iter().map(pixel)).into_flattened().into_flattened();
        }
        let mut planes = Vec::with_capacity(pixels.len());
        for channel in 0..channels {
            let table = table(channel);
            planes.extend(pixels.chunks_exact(channels).map(|pixel| table[usize::from(pixel[channel])]));
        }
        planes.into_flattened()
    }

    fn clamping_warning(&self) -> String {
        let fits = |level: &usize| self.levels.iter().all(|levels| !levels.is_clamped[*level]);
        let kept = match (0..256).find(fits).zip((0..256).rfind(fits)) {
            Some((darkest, brightest)) => format!("only the levels {darkest} to {brightest} fit"),
            None => "no level fits".into(),
        };
        format!("pixels are clamped, as {kept} the model's range with this mean and std; check --mean and --std")
    }
}

impl Levels {
    fn new(tensor: &TensorInfo, scaling: &Scaling, channel: usize, evidence: &Evidence) -> Result<Self, Error> {
        if scaling.source == ScalingSource::InputType && tensor.element.bits() == 8 {
            let black = if tensor.element == TensorType::Int8 { 0x80 } else { 0 };
            return Ok(Self { elements: (0..=u8::MAX).map(|level| level ^ black).collect(), is_clamped: [false; 256] });
        }
        let mut quantizer = Quantizer::rounding(tensor);
        let mut is_clamped = [false; 256];
        for level in 0..=u8::MAX {
            let value = scaling.apply(level, channel);
            let clamped_before = quantizer.clamped;
            quantizer.push(value.into())?;
            is_clamped[usize::from(level)] = quantizer.clamped > clamped_before || evidence.graph.clamps(value);
        }
        Ok(Self { elements: quantizer.bytes, is_clamped })
    }
}

#[cfg(test)]
mod tests {
    use TensorType::{Bool, Float32, Int8, Int16, Int32, Uint8};
    use edgerun_session::Quantization;

    use super::*;
    use crate::PixelLayout;

    type Normalization<'a> = Option<(&'a [f32], &'a [f32])>;

    fn convert_with(tensor: &TensorInfo, declared: Normalization, options: &InputOptions) -> Result<Vec<u8>, Error> {
        let declared = declared.map(|(means, stds)| (means.to_vec(), stds.to_vec()));
        let format = PixelFormat::new(tensor, Evidence { declared, ..Evidence::default() }, options)?;
        let input = format.input_of(&Pixels::new([0, 51, 255].repeat(16), [4, 4], PixelLayout::Rgb)?, None);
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
