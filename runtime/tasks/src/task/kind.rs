use std::fmt;
use std::str::FromStr;

/// What a model is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskKind {
    /// A score for each class.
    Classify,
    /// Boxes from TFLite_Detection_PostProcess, as in SSD and EfficientDet.
    Ssd,
    /// Boxes from YOLO v5, v8 or 11.
    Yolo,
    /// A class for each pixel.
    Segment,
    /// The 17 keypoints of MoveNet.
    Pose,
    /// A score for each class, for each window of sound.
    Audio,
}

/// A name that is no [`TaskKind`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("the tasks are classify, ssd, yolo, segment, pose and audio")]
#[non_exhaustive]
pub struct UnknownTask;

impl TaskKind {
    pub(crate) fn needs(self) -> &'static str {
        match self {
            Self::Classify | Self::Audio => "one output that is a list of scores",
            Self::Ssd => "four outputs: boxes [1, N, 4], classes [1, N], scores [1, N] and their count",
            Self::Yolo => {
                "a picture in, and [1, 4 + classes, N], [1, N, 5 + classes], or [1, N, 64] with [1, N, classes] out"
            }
            Self::Segment => "one output of [1, height, width] or [1, height, width, classes]",
            Self::Pose => "one output of [1, 1, 17, 3] or [1, people, 56]",
        }
    }
}

impl fmt::Display for TaskKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Classify => "classify",
            Self::Ssd => "ssd",
            Self::Yolo => "yolo",
            Self::Segment => "segment",
            Self::Pose => "pose",
            Self::Audio => "audio",
        })
    }
}

impl FromStr for TaskKind {
    type Err = UnknownTask;

    fn from_str(name: &str) -> Result<Self, UnknownTask> {
        match name.to_ascii_lowercase().as_str() {
            "classify" | "classification" => Ok(Self::Classify),
            "ssd" => Ok(Self::Ssd),
            "yolo" | "yolov5" | "yolov8" | "yolo11" => Ok(Self::Yolo),
            "segment" | "segmentation" => Ok(Self::Segment),
            "pose" | "movenet" => Ok(Self::Pose),
            "audio" => Ok(Self::Audio),
            _ => Err(UnknownTask),
        }
    }
}
