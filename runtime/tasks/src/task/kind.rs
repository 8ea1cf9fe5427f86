use std::fmt;
use std::str::FromStr;

/// What a model is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskKind {
    /// A score for each class.
    Classify,
    /// Boxes from TFLite_Detection_PostProcess or from anchors, as in SSD, EfficientDet and BlazeFace.
    Ssd,
    /// Boxes from YOLO or RT-DETR.
    Yolo,
    /// A class for each pixel, or from YOLO a mask for each object.
    Segment,
    /// Keypoints from MoveNet, PoseNet or YOLO.
    Pose,
    /// A score for each class, for each window of sound.
    Audio,
    /// YOLO's oriented bounding boxes.
    Obb,
    /// The centres of objects, from Edge Impulse's FOMO.
    Fomo,
    /// One word in a stream of sound, from microWakeWord.
    WakeWord,
}

/// A name that is no [`TaskKind`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("the tasks are classify, ssd, yolo, segment, pose, obb, fomo, audio and wake-word")]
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
            Self::Segment => "one output of [1, height, width] or [1, height, width, classes], or YOLO's two",
            Self::Pose => "one output of [1, 1, 17, 3] or [1, people, 56], or those of YOLO or PoseNet",
            Self::Obb => "a picture in, and [1, 4 + classes + 1, N] or [1, N, 7] out",
            Self::Fomo => "a picture in, and [1, rows, columns, classes] out",
            Self::WakeWord => "one output that is one score",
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
            Self::Obb => "obb",
            Self::Fomo => "fomo",
            Self::WakeWord => "wake-word",
        })
    }
}

impl FromStr for TaskKind {
    type Err = UnknownTask;

    fn from_str(name: &str) -> Result<Self, UnknownTask> {
        match name.to_ascii_lowercase().as_str() {
            "classify" | "classification" => Ok(Self::Classify),
            "ssd" => Ok(Self::Ssd),
            "yolo" | "yolov5" | "yolov8" | "yolo11" | "yolo26" => Ok(Self::Yolo),
            "segment" | "segmentation" => Ok(Self::Segment),
            "pose" | "movenet" | "posenet" => Ok(Self::Pose),
            "audio" => Ok(Self::Audio),
            "obb" => Ok(Self::Obb),
            "fomo" => Ok(Self::Fomo),
            "wake-word" | "wakeword" | "wake_word" => Ok(Self::WakeWord),
            _ => Err(UnknownTask),
        }
    }
}
