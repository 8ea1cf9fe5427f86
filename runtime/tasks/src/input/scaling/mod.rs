//! Decides which real values black and white become, from the best evidence that there is.

mod graph;

use std::fmt;

use edgerun_model::{Metadata, Model, OpCode};
use edgerun_session::{Quantization, TensorInfo, TensorType};
use graph::Opening;

use super::InputOptions;
use crate::graph::Graph;
use crate::labels::Export;
use crate::values::is_float;
use crate::{Error, TaskKind};

/// How pixels of 0 to 255 become real values, before any quantization: `(pixel - mean) / deviation`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scaling {
    /// One mean, or one for each channel.
    pub means: Vec<f32>,
    /// One standard deviation, or one for each channel.
    pub deviations: Vec<f32>,
    /// How they are known.
    pub source: ScalingSource,
}

/// The evidence for a [`Scaling`], the strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScalingSource {
    /// The caller's [`InputOptions`].
    Given,
    /// The model's TFLite metadata, or that of Ultralytics.
    Metadata,
    /// The range that the model quantizes its input to, or the constants by which it rescales it.
    Graph,
    /// The input holds bytes, whose whole range is used, or integers without a scale, which get the pixels themselves.
    InputType,
    /// There is none.
    Guess,
}

/// A way to scale pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Range {
    means: [f32; 3],
    deviations: [f32; 3],
}

const USUAL_RANGES: [Range; 6] = [
    Range::UNIT,
    Range::BYTES,
    Range::SIGNED_UNIT,
    Range::IMAGENET,
    Range::uniform(128.0, 1.0),
    Range::uniform(127.5, 255.0),
];

/// What to try if a guess looks wrong, with the flags that choose each.
const CHOICES: [(Range, &str); 4] = [
    (Range::UNIT, "--mean 0 --std 255 (0 to 1)"),
    (Range::BYTES, "--mean 0 --std 1 (0 to 255)"),
    (Range::SIGNED_UNIT, "--mean 127.5 --std 127.5 (-1 to 1)"),
    (Range::IMAGENET, "--mean 123.675,116.28,103.53 --std 58.395,57.12,57.375 (ImageNet)"),
];

impl Range {
    const UNIT: Self = Self::uniform(0.0, 255.0);
    const BYTES: Self = Self::uniform(0.0, 1.0);
    const SIGNED_UNIT: Self = Self::uniform(127.5, 127.5);
    /// The statistics of ImageNet's photos, with which torchvision's models are trained.
    const IMAGENET: Self = Self { means: [123.675, 116.28, 103.53], deviations: [58.395, 57.12, 57.375] };

    const fn uniform(mean: f32, deviation: f32) -> Self {
        Self { means: [mean; 3], deviations: [deviation; 3] }
    }

    fn from_ends(black: f32, white: f32) -> Self {
        let deviation = 255.0 / (white - black);
        // Subtracting from zero never gives a negative zero.
        Self::uniform(0.0 - black * deviation, deviation)
    }

    fn scaling(self, source: ScalingSource) -> Scaling {
        let length = if self == Self::uniform(self.means[0], self.deviations[0]) { 1 } else { 3 };
        Scaling { means: self.means[..length].into(), deviations: self.deviations[..length].into(), source }
    }

    /// The least value of black, and the greatest of white.
    fn ends(self) -> [f32; 2] {
        let values = |level: f32| [0, 1, 2].map(|channel| (level - self.means[channel]) / self.deviations[channel]);
        [values(0.0).into_iter().fold(f32::MAX, f32::min), values(255.0).into_iter().fold(f32::MIN, f32::max)]
    }
}

/// The kinds of Ultralytics' models that prepare a photo differently.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ultralytics {
    Classifier,
    /// Also those for poses, masks and turned boxes.
    Detector,
    RtDetr,
}

/// What a model says about the pictures of one input.
#[derive(Debug, Default)]
pub(super) struct Evidence {
    /// The means and deviations in its TFLite metadata.
    pub(super) declared: Option<(Vec<f32>, Vec<f32>)>,
    pub(super) ultralytics: Option<Ultralytics>,
    pub(super) graph: Opening,
    /// Whether it has the operator that only MediaPipe's segmenters have. They take pixels of 0 to 1.
    pub(super) is_mediapipe_segmenter: bool,
}

impl Evidence {
    pub(super) fn gather(model: &Model, position: usize, options: &InputOptions) -> Result<Self, Error> {
        // With both given, metadata that is damaged does not stand in the way.
        let declared = match (&options.means, &options.deviations) {
            (Some(_), Some(_)) => None,
            _ => Metadata::read(model)?.input(position)?.normalization()?,
        };
        // Damage here is reported when the labels are loaded.
        let export = Export::read(model).ok().flatten().filter(|export| export.is_from_ultralytics);
        let kind = |export: Export| match export.task.as_deref() {
            _ if export.is_rt_detr => Ultralytics::RtDetr,
            Some("classify") => Ultralytics::Classifier,
            None if options.task == Some(TaskKind::Classify) => Ultralytics::Classifier,
            _ => Ultralytics::Detector,
        };
        Ok(Self {
            declared: declared.map(|found| (found.means.iter().collect(), found.deviations.iter().collect())),
            ultralytics: export.map(kind),
            is_mediapipe_segmenter: Graph::of(model).is_some_and(|graph| {
                graph.operators().any(|operator| operator.code == OpCode::Custom("Convolution2DTransposeBias"))
            }),
            graph: Graph::of(model).map(|graph| Opening::of(&graph, position)).unwrap_or_default(),
        })
    }
}

impl Scaling {
    pub(super) fn choose(
        tensor: &TensorInfo,
        channels: usize,
        evidence: &Evidence,
        options: &InputOptions,
    ) -> Result<Self, Error> {
        // Integers without a scale cannot hold normalized values: such a model normalizes them itself.
        let holds_reals = is_float(tensor.element) || tensor.quantization.is_some();
        let declared = evidence.declared.clone().filter(|_| holds_reals);
        let scaling = match (options.means.clone(), options.deviations.clone(), declared) {
            (None, None, Some((means, deviations))) => Self { means, deviations, source: ScalingSource::Metadata },
            (None, None, None) if holds_reals => Self::inferred(tensor, channels, evidence, options.task),
            (None, None, None) => Self::of_type(tensor),
            (means, deviations, declared) => {
                let (other_means, other_deviations) = declared.unwrap_or((vec![0.0], vec![1.0]));
                let means = means.unwrap_or(other_means);
                Self { means, deviations: deviations.unwrap_or(other_deviations), source: ScalingSource::Given }
            }
        };
        let fits = |list: &[f32]| [1, channels].contains(&list.len()) && list.iter().all(|value| value.is_finite());
        let is_usable = fits(&scaling.means) && fits(&scaling.deviations) && !scaling.deviations.contains(&0.0);
        if is_usable || scaling.source == ScalingSource::InputType {
            return Ok(scaling);
        }
        let origin = scaling.source.description();
        Err(Error::Normalization { means: scaling.means, deviations: scaling.deviations, origin, channels })
    }

    /// For an input of real values, about which neither the user nor TFLite metadata says anything.
    fn inferred(tensor: &TensorInfo, channels: usize, evidence: &Evidence, task: Option<TaskKind>) -> Self {
        if evidence.ultralytics.is_some() {
            return Range::UNIT.scaling(ScalingSource::Metadata);
        }
        let quantized = evidence.graph.quantized_range(channels);
        // The whole range of a byte is black to white, unless it is only a part of a usual range.
        if tensor.element.bits() == 8 && quantized.is_none_or(|range| evidence.graph.spans(range)) {
            return Self::of_type(tensor);
        }
        if let Some(range) = quantized.or_else(|| evidence.graph.rescaled_range()) {
            return range.scaling(ScalingSource::Graph);
        }
        let customary = match task {
            Some(TaskKind::Yolo | TaskKind::Obb | TaskKind::Fomo) => Range::UNIT,
            _ if evidence.is_mediapipe_segmenter => Range::UNIT,
            Some(TaskKind::Pose) => Range::BYTES,
            _ => Range::SIGNED_UNIT,
        };
        evidence.graph.whole_range().unwrap_or(customary).scaling(ScalingSource::Guess)
    }

    /// What it comes to when each level is stored as it is, or in int8 as 128 less.
    fn of_type(tensor: &TensorInfo) -> Self {
        let Quantization { scale, zero_point } =
            tensor.quantization.unwrap_or(Quantization { scale: 1.0, zero_point: 0 });
        let black = if tensor.element == TensorType::Int8 { -128.0 } else { 0.0 };
        Range::uniform(zero_point as f32 - black, 1.0 / scale).scaling(ScalingSource::InputType)
    }

    pub(super) fn apply(&self, level: u8, channel: usize) -> f32 {
        let of_channel = |list: &[f32]| list[channel % list.len()];
        (f32::from(level) - of_channel(&self.means)) / of_channel(&self.deviations)
    }

    /// The other usual ways to scale a picture with so many `channels`.
    #[doc(hidden)]
    pub fn alternatives(&self, channels: usize) -> Vec<Self> {
        self.other_choices(channels).map(|(range, _)| range.scaling(self.source)).collect()
    }

    fn other_choices(&self, channels: usize) -> impl Iterator<Item = (Range, &'static str)> {
        CHOICES.into_iter().filter(move |(range, _)| {
            range.scaling(self.source) != *self && (channels == 3 || *range != Range::IMAGENET)
        })
    }

    /// The warning that a guess needs, with the flags for the other usual choices.
    pub(super) fn doubt(&self, channels: usize) -> Option<String> {
        if self.source != ScalingSource::Guess {
            return None;
        }
        let others = Vec::from_iter(self.other_choices(channels).map(|(_, flags)| flags));
        let [black, white] = [0, 255].map(|level| (self.apply(level, 0) * 100.0).round() / 100.0);
        Some(format!(
            "the model does not say what range its pixels have, so {black} to {white} is a guess; if the answers look \
             wrong, try {}",
            others.join(" or ")
        ))
    }
}

impl ScalingSource {
    fn description(self) -> &'static str {
        match self {
            Self::Given => "as given",
            Self::Metadata => "from the model's metadata",
            Self::Graph => "from the model's first operators",
            Self::InputType => "from the input's type",
            Self::Guess => "a guess",
        }
    }
}

/// One word, as in the command's JSON.
impl fmt::Display for ScalingSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Given => "given",
            Self::Metadata => "metadata",
            Self::Graph => "graph",
            Self::InputType => "type",
            Self::Guess => "guess",
        })
    }
}

impl fmt::Display for Scaling {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "with mean {:?} and std {:?} ({})", self.means, self.deviations, self.source.description())
    }
}
