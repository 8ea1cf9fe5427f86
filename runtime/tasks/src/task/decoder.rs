//! Chooses among the decoders, each of which has a file of its own.

use super::anchored::Anchored;
use super::classes::Classifier;
use super::fomo::Fomo;
use super::posenet::PoseNet;
use super::segmentation::Segmentation;
use super::ssd::Ssd;
use super::yolo::{self, Head, Yolo};
use super::{Findings, Outputs, Subject, TaskKind, Wanted, movenet};

#[derive(Clone, Debug)]
pub(super) enum Decoder {
    Classes(Classifier),
    Ssd(Ssd),
    Anchored(Anchored),
    Yolo(Yolo),
    Fomo(Fomo),
    Mask(Segmentation),
    MoveNet,
    PoseNet(PoseNet),
}

impl Decoder {
    pub(super) fn recognize(kind: TaskKind, subject: &Subject) -> Option<Self> {
        let yolo = |head| Yolo::recognize(subject, head).map(Self::Yolo);
        let posenet = |has: fn(&PoseNet) -> bool| PoseNet::recognize(subject).filter(has).map(Self::PoseNet);
        match kind {
            TaskKind::Classify | TaskKind::Audio => Classifier::recognize(subject).map(Self::Classes),
            TaskKind::WakeWord => Classifier::of_wake_word(subject).map(Self::Classes),
            TaskKind::Ssd => {
                Ssd::recognize(subject).map(Self::Ssd).or_else(|| Anchored::from_metadata(subject).map(Self::Anchored))
            }
            TaskKind::Yolo => yolo(Head::Boxes),
            TaskKind::Obb => yolo(Head::TurnedBoxes),
            TaskKind::Fomo => Fomo::recognize(subject).map(Self::Fomo),
            TaskKind::Pose if movenet::fits(subject) && !yolo::has_grids(subject) => Some(Self::MoveNet),
            TaskKind::Pose => yolo(Head::Poses).or_else(|| posenet(PoseNet::has_poses)),
            TaskKind::Segment => yolo(Head::Masks)
                .or_else(|| posenet(PoseNet::has_mask))
                .or_else(|| Segmentation::recognize(subject).map(Self::Mask)),
        }
    }

    pub(super) fn decode(&self, outputs: &Outputs, wanted: &Wanted) -> Findings {
        match self {
            Self::Classes(classifier) => Findings::Classes(classifier.decode(outputs, wanted)),
            Self::Ssd(ssd) => ssd.decode(outputs, wanted),
            Self::Anchored(anchored) => anchored.decode(outputs, wanted),
            Self::Yolo(yolo) => yolo.decode(outputs, wanted),
            Self::Fomo(fomo) => fomo.decode(outputs, wanted),
            Self::Mask(segmentation) => Findings::Mask(segmentation.decode(&outputs.floats(0), wanted)),
            Self::MoveNet => Findings::Poses(movenet::decode(&outputs.floats(0), wanted.selection)),
            Self::PoseNet(posenet) => posenet.decode(outputs, wanted),
        }
    }
}
