//! Recognizes what a model is for, and decodes its outputs.

mod anchored;
mod anchors;
mod boxes;
mod classes;
mod decoder;
mod findings;
mod fomo;
mod kind;
mod movenet;
mod naming;
mod pose;
mod posenet;
mod segmentation;
mod ssd;
mod subject;
mod yolo;

use anchored::{Anchored, Heads};
pub use anchors::Anchors;
pub use boxes::{Detection, Object};
pub use classes::Class;
pub(crate) use classes::best as best_classes;
use decoder::Decoder;
use edgerun_session::{Model, Session, TensorInfo};
pub use findings::{Findings, Selection};
use findings::{KeptClasses, Outputs, Wanted};
pub use kind::{TaskKind, UnknownTask};
pub use pose::{KEYPOINT_NAMES, Keypoint, Pose};
pub use segmentation::{Mask, Segment};
use subject::Subject;
pub use yolo::{InstanceMask, TurnedBox};

use crate::{Error, Labels};

/// What a model's outputs mean.
#[derive(Clone, Debug)]
pub struct Task {
    kind: TaskKind,
    decoder: Decoder,
    outputs: Vec<TensorInfo>,
    labels: Labels,
    keypoint_names: Vec<String>,
    kept: KeptClasses,
    /// Whether the outputs of another task could look the same.
    is_in_doubt: bool,
}

impl Task {
    /// The task that the graph and the metadata of `model` show, without labels yet. The tensors are those of its session.
    pub fn recognize(model: &Model, inputs: &[TensorInfo], outputs: &[TensorInfo]) -> Option<Self> {
        use TaskKind::*;
        let subject = Subject::new(model, inputs, outputs, false).ok()?;
        let listener = inputs.first().is_some_and(|input| crate::input::takes_sound(&subject.model, input));
        [Ssd, Pose, Yolo, Obb, Fomo, Segment, WakeWord, if listener { Audio } else { Classify }]
            .into_iter()
            .find_map(|kind| Self::of(kind, &subject))
    }

    /// Takes `model` to be of this `kind`, if its outputs have shapes that allow it.
    pub fn of_kind(
        kind: TaskKind,
        model: &Model,
        inputs: &[TensorInfo],
        outputs: &[TensorInfo],
    ) -> Result<Self, Error> {
        let subject = Subject::new(model, inputs, outputs, true)?;
        Self::of(kind, &subject).ok_or_else(|| match kind {
            TaskKind::Ssd if Heads::recognize(&subject).is_some() => Error::NeedsAnchors,
            _ => Error::WrongTask {
                task: kind,
                outputs: Vec::from_iter(outputs.iter().map(TensorInfo::to_string)).join(", "),
            },
        })
    }

    /// Takes `model` to be an SSD or a BlazeFace without post-processing, which has these `anchors`.
    pub fn with_anchors(
        anchors: &Anchors,
        model: &Model,
        inputs: &[TensorInfo],
        outputs: &[TensorInfo],
    ) -> Result<Self, Error> {
        let subject = Some(Subject::new(model, inputs, outputs, true)?).filter(Subject::has_numbers);
        let subject = subject.ok_or(Error::NotAnchored)?;
        Ok(Self::new(TaskKind::Ssd, Decoder::Anchored(Anchored::with_anchors(&subject, anchors)?), &subject))
    }

    /// For a model that is not recognized: what the user could try, in the words of the command.
    pub(crate) fn suggestions(model: &Model, inputs: &[TensorInfo], outputs: &[TensorInfo]) -> Vec<String> {
        use TaskKind::*;
        let Ok(subject) = Subject::new(model, inputs, outputs, true) else { return Vec::new() };
        let has_several_values = outputs.iter().any(|output| output.element_count() > 1);
        let kinds = [Classify, Ssd, Yolo, Pose, Segment, Obb, Fomo].into_iter().filter(|_| has_several_values);
        let fitting = kinds.filter(|&kind| Self::of(kind, &subject).is_some()).map(|kind| format!("--task {kind}"));
        fitting.chain(Heads::recognize(&subject).map(|_| "--task ssd with --anchors FILE".into())).collect()
    }

    fn of(kind: TaskKind, subject: &Subject) -> Option<Self> {
        let decoder = subject.has_numbers().then(|| Decoder::recognize(kind, subject))??;
        Some(Self::new(kind, decoder, subject))
    }

    fn new(kind: TaskKind, decoder: Decoder, subject: &Subject) -> Self {
        let is_in_doubt = match &decoder {
            Decoder::Classes(classifier) => classifier.is_guess,
            Decoder::Mask(segmentation) => segmentation.is_guess,
            Decoder::Yolo(_) => yolo::Head::is_in_doubt(subject),
            Decoder::Fomo(_) => !subject.is_named,
            _ => false,
        };
        Self {
            kind,
            is_in_doubt,
            decoder,
            outputs: subject.outputs.to_vec(),
            labels: Labels::default(),
            keypoint_names: subject.export.keypoint_names.clone(),
            kept: KeptClasses::default(),
        }
    }

    /// Which task it is.
    pub fn kind(&self) -> TaskKind {
        self.kind
    }

    /// What [`InputOptions::task`](crate::InputOptions::task) should be. All of YOLO's tasks prepare a photo alike.
    pub fn input_kind(&self) -> TaskKind {
        match self.decoder {
            Decoder::Yolo(_) => TaskKind::Yolo,
            // Unlike MoveNet, it takes a stretched photo with the usual range.
            Decoder::PoseNet(_) => TaskKind::Segment,
            _ => self.kind,
        }
    }

    /// Whether only the last layer suggests this task, so that the user should be told. Labels that fit confirm it.
    pub fn is_guess(&self) -> bool {
        self.is_in_doubt && self.labels == Labels::default()
    }

    /// What it has assumed, for the user.
    pub fn doubt(&self) -> Option<&str> {
        match &self.decoder {
            Decoder::Anchored(anchored) => anchored.doubt.as_deref(),
            Decoder::PoseNet(posenet) => posenet.doubt(),
            _ if !self.is_guess() => None,
            Decoder::Classes(_) => Some(
                "the output comes from a linear layer, and is taken for a classifier's logits; --task raw gives it as values",
            ),
            Decoder::Mask(_) => {
                Some("the output has the input's size, and is taken for a mask; --task raw gives it as values")
            }
            Decoder::Fomo(_) => Some(
                "the output is a coarse grid of classes, and is taken for FOMO's; --task segment reads it as a mask",
            ),
            _ if self.kind == TaskKind::Pose => {
                Some("the model has no metadata, and is taken for YOLO's poses; --task yolo reads it as plain boxes")
            }
            _ => Some(
                "the model has no metadata, and is taken for a plain YOLO detector; --task pose or obb reads it otherwise",
            ),
        }
    }

    /// What the last invocation of `session` found. It panics if that runs another model.
    pub fn findings(&self, session: &Session, selection: Selection) -> Result<Findings, edgerun_session::Error> {
        let outputs = (0..session.outputs().len()).map(|index| session.output_bytes(index));
        Ok(self.decode(&outputs.collect::<Result<Vec<_>, _>>()?, selection))
    }

    /// What `outputs` say. It panics unless they have the number and the lengths of the model's. One that is
    /// [sized by the data](TensorInfo::is_sized_by_data) may be shorter, and is then read as if zeros followed.
    pub fn decode(&self, outputs: &[&[u8]], selection: Selection) -> Findings {
        self.decoder.decode(&Outputs::new(&self.outputs, outputs), &Wanted { selection, classes: &self.kept })
    }
}
