//! Recognizes what a model is for, and decodes its outputs.

mod boxes;
mod classes;
mod kind;
mod pose;
mod segmentation;
mod ssd;
mod subject;
mod yolo;

use std::borrow::Cow;
use std::io::Read;

pub use boxes::Detection;
pub use classes::Class;
use edgerun_session::{Model, Session, TensorInfo};
pub use kind::{TaskKind, UnknownTask};
pub use pose::{KEYPOINT_NAMES, Keypoint, Pose};
pub use segmentation::{Mask, Segment};
use subject::Subject;

use crate::labels::{self, Export, embedded_list};
use crate::{Error, Labels};

/// What a model's outputs mean.
#[derive(Clone, Debug)]
pub struct Task {
    kind: TaskKind,
    decoder: Decoder,
    outputs: Vec<TensorInfo>,
    labels: Labels,
}

#[derive(Clone, Debug)]
enum Decoder {
    Classes(classes::Classifier),
    Ssd(ssd::Ssd),
    Yolo(yolo::Yolo),
    Mask(segmentation::Segmentation),
    Pose,
}

/// Which answers are wanted. What is left out is the task's default.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// At most this many classes, boxes or poses.
    pub top: Option<usize>,
    /// The lowest score of a class, box or keypoint.
    pub threshold: Option<f32>,
}

/// The answer of one invocation, best first. Places are fractions of the input; a [`Frame`](crate::Frame) maps them to a photo.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is documented by its content")]
pub enum Findings {
    Classes(Vec<Class>),
    Detections(Vec<Detection>),
    Mask(Mask),
    Poses(Vec<Pose>),
}

impl Task {
    /// The task that the graph and the metadata of `model` show, without labels yet. The tensors are those of its session.
    pub fn recognize(model: &Model, inputs: &[TensorInfo], outputs: &[TensorInfo]) -> Option<Self> {
        use TaskKind::*;
        let subject = Subject::new(model, inputs, outputs, false).ok()?;
        let listener = inputs.first().is_some_and(|input| crate::input::takes_sound(&subject.model, input));
        [Ssd, Pose, Yolo, Segment, if listener { Audio } else { Classify }]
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
        Self::of(kind, &Subject::new(model, inputs, outputs, true)?).ok_or_else(|| Error::WrongTask {
            task: kind,
            outputs: Vec::from_iter(outputs.iter().map(TensorInfo::to_string)).join(", "),
        })
    }

    fn of(kind: TaskKind, subject: &Subject) -> Option<Self> {
        if !subject.outputs.iter().all(|output| crate::real_values(output, &[]).is_some() && output.element_count() > 0)
        {
            return None;
        }
        let decoder = match kind {
            TaskKind::Classify | TaskKind::Audio => classes::Classifier::recognize(subject).map(Decoder::Classes),
            TaskKind::Ssd => ssd::Ssd::recognize(subject).map(Decoder::Ssd),
            TaskKind::Yolo => yolo::Yolo::recognize(subject).map(Decoder::Yolo),
            TaskKind::Segment => segmentation::Segmentation::recognize(subject).map(Decoder::Mask),
            TaskKind::Pose => pose::fits(subject).then_some(Decoder::Pose),
        };
        Some(Self { kind, decoder: decoder?, outputs: subject.outputs.to_vec(), labels: Labels::default() })
    }

    /// Which task it is.
    pub fn kind(&self) -> TaskKind {
        self.kind
    }

    /// Whether only the last layer suggests this task, so that the user should be told. Labels that fit confirm it.
    pub fn is_guess(&self) -> bool {
        matches!(&self.decoder, Decoder::Classes(classifier) if classifier.is_guess) && self.labels == Labels::default()
    }

    /// The names of its classes, of which there are none until some are loaded.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Takes the labels that `model` carries, if any.
    pub fn load_embedded_labels(&mut self, model: &Model) -> Result<(), Error> {
        let model = crate::view(model)?;
        let listing = match Export::read(&model)?.and_then(|export| export.names) {
            Some(names) => Some(names),
            None => {
                subject::label_file(&model, self.outputs.len())?.map(|name| embedded_list(&model, name)).transpose()?
            }
        };
        listing.filter(|_| self.kind != TaskKind::Pose).map_or(Ok(()), |listing| self.adopt(vec![listing]))?;
        if self.kind == TaskKind::Ssd {
            // The list inside such a model begins with a background by convention.
            self.labels = std::mem::take(&mut self.labels).without_warnings();
        }
        Ok(())
    }

    /// Takes the labels in `file`; see [`Labels::read`].
    pub fn load_labels(&mut self, file: impl Read) -> Result<(), Error> {
        self.adopt(labels::listings(file)?)
    }

    fn adopt(&mut self, listings: Vec<labels::Listing>) -> Result<(), Error> {
        // Two lines can also be a heading and one name.
        let is_one_name = || {
            Labels::first_that_fits(listings.clone(), Some(1), false).is_ok_and(|labels| labels.warnings().is_empty())
        };
        if let Decoder::Classes(classifier) = &mut self.decoder
            && let Some(binary) = classifier.as_binary(&self.outputs[0])
            && !is_one_name()
            && let Ok(labels) = Labels::first_that_fits(listings.clone(), Some(2), false)
        {
            *classifier = binary;
            self.labels = labels;
            return Ok(());
        }
        let classes = match &self.decoder {
            Decoder::Classes(_) => Some(self.outputs[0].element_count()),
            Decoder::Ssd(ssd) => ssd.classes,
            Decoder::Yolo(yolo) => yolo.classes(),
            Decoder::Mask(segmentation) => segmentation.classes,
            Decoder::Pose => return Err(Error::NoClasses(self.kind)),
        };
        self.labels = Labels::first_that_fits(listings, classes, self.kind == TaskKind::Ssd)?;
        if let Decoder::Classes(classifier) = &mut self.decoder {
            *classifier = classifier.as_list();
        }
        Ok(())
    }

    /// What the last invocation of `session` found. It panics if that runs another model.
    pub fn findings(&self, session: &Session, selection: Selection) -> Result<Findings, edgerun_session::Error> {
        let outputs = (0..session.outputs().len()).map(|index| session.output_bytes(index));
        Ok(self.decode(&outputs.collect::<Result<Vec<_>, _>>()?, selection))
    }

    /// What `outputs` say. It panics unless they have the number and the lengths of the model's. One that is
    /// [sized by the data](TensorInfo::is_sized_by_data) may be shorter, and is then read as if zeros followed.
    pub fn decode(&self, outputs: &[&[u8]], selection: Selection) -> Findings {
        let filled_up = outputs.iter().enumerate().map(|(position, &bytes)| match self.outputs.get(position) {
            Some(tensor) if tensor.is_sized_by_data => {
                Cow::from_iter(bytes.iter().copied().chain(std::iter::repeat(0)).take(tensor.byte_count()))
            }
            _ => Cow::Borrowed(bytes),
        });
        let filled_up = Vec::from_iter(filled_up);
        let outputs = Vec::from_iter(filled_up.iter().map(|bytes| &**bytes));
        assert!(
            outputs.iter().map(|bytes| bytes.len()).eq(self.outputs.iter().map(TensorInfo::byte_count)),
            "the outputs are not those of the task's model"
        );
        let values = |position: usize| crate::values::floats(&self.outputs[position], outputs[position]);
        match &self.decoder {
            Decoder::Classes(classifier) => {
                Findings::Classes(classifier.decode(&self.outputs[0], outputs[0], selection))
            }
            Decoder::Ssd(ssd) => Findings::Detections(ssd.decode(values, selection)),
            Decoder::Yolo(yolo) => Findings::Detections(yolo.decode(values, selection)),
            Decoder::Mask(segmentation) => Findings::Mask(segmentation.decode(&values(0), selection)),
            Decoder::Pose => Findings::Poses(pose::decode(&values(0), selection)),
        }
    }
}
