//! A task's findings with their names, and in the pixels of the upright photo. They serialize as in the command's JSON.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::{Findings, Frame, InstanceMask, Object, Task};

/// One answer of a classifier, or a wake word that was heard.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Class {
    /// Its position among the model's classes.
    pub index: usize,
    /// Its name, if there are labels.
    pub label: Option<String>,
    /// The model's confidence.
    pub score: f64,
}

/// One object.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Detection {
    /// Its class.
    pub index: usize,
    /// The name of its class, if there are labels.
    pub label: Option<String>,
    /// The model's confidence.
    pub score: f32,
    /// An upright box around it, within the photo: x_min, y_min, x_max and y_max.
    #[serde(rename = "box")]
    pub bounds: [f32; 4],
    /// Its own box, if the model gives turned ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turned_box: Option<TurnedBox>,
    /// The pixels that it covers, if the model gives masks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mask: Option<Mask>,
    /// Places on it, such as the eyes of a face.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keypoints: Vec<Keypoint>,
}

/// A box that need not be upright. It may reach outside the photo.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TurnedBox {
    /// The x of its centre.
    pub x: f32,
    /// The y of its centre.
    pub y: f32,
    /// The length of the side from its first corner to its second.
    pub width: f32,
    /// The length of the other side.
    pub height: f32,
    /// From the x axis to its width, clockwise in radians.
    pub angle: f32,
    /// The x and y of each, in order around it.
    pub corners: [[f32; 2]; 4],
}

/// The pixels of the photo that one object covers. They are computed when they are asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct Mask {
    of_input: InstanceMask,
    frame: Frame,
}

/// The part of the photo that has one class.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Segment {
    /// The class.
    pub index: usize,
    /// Its name, if there are labels.
    pub label: Option<String>,
    /// Its share of what the model saw of the photo.
    pub share: f32,
    /// x_min, y_min, x_max and y_max.
    #[serde(rename = "box")]
    pub bounds: [f32; 4],
}

/// One person, or whatever else the model finds keypoints on.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pose {
    /// The model's confidence in the person, or else the mean over the keypoints.
    pub score: f32,
    /// The class, if the model has classes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    /// The name of that class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// x_min, y_min, x_max and y_max, if the model gives a box.
    #[serde(rename = "box", skip_serializing_if = "Option::is_none")]
    pub bounds: Option<[f32; 4]>,
    /// Those that reach the threshold, or all if the model gives a box.
    pub keypoints: Vec<Keypoint>,
}

/// One joint or landmark.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Keypoint {
    /// Its position among the model's keypoints.
    pub index: usize,
    /// Its name, if that is known.
    pub label: Option<String>,
    /// The model's confidence.
    pub score: f32,
    /// From the left.
    pub x: f32,
    /// From the top.
    pub y: f32,
}

impl Mask {
    /// The width and the height of the photo.
    pub fn size(&self) -> [u32; 2] {
        self.frame.size()
    }

    /// Whether the object covers a pixel.
    pub fn covers(&self, x: u32, y: u32) -> bool {
        self.of_input.covers(self.frame.fraction([x, y].map(|at| at as f32 + 0.5)))
    }

    /// COCO's run lengths: down each column in turn, how many pixels are not covered, how many then are, and so on.
    pub fn run_lengths(&self) -> Vec<u64> {
        let [width, height] = self.size();
        let [left, top, right, bottom] = self.frame.bounds(self.of_input.bounds());
        let mut runs = Vec::new();
        // The pixels that those runs span.
        let mut counted = 0;
        for x in left as u32..(right.ceil() as u32).min(width) {
            for y in (top as u32..(bottom.ceil() as u32).min(height)).filter(|&y| self.covers(x, y)) {
                let pixel = u64::from(x) * u64::from(height) + u64::from(y);
                match runs.last_mut() {
                    Some(covered) if pixel == counted => *covered += 1,
                    _ => runs.extend([pixel - counted, 1]),
                }
                counted = pixel + 1;
            }
        }
        runs.extend(Some(u64::from(width) * u64::from(height) - counted).filter(|&rest| rest > 0));
        runs
    }
}

/// As COCO's uncompressed run-length encoding, with the share of the photo that it covers.
impl Serialize for Mask {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [width, height] = self.size();
        let runs = self.run_lengths();
        let covered: u64 = runs.iter().skip(1).step_by(2).sum();
        let mut fields = serializer.serialize_map(Some(3))?;
        fields.serialize_entry("share", &(covered as f32 / (width as f32 * height as f32)))?;
        fields.serialize_entry("size", &[height, width])?;
        fields.serialize_entry("counts", &runs)?;
        fields.end()
    }
}

impl TurnedBox {
    fn of_corners(corners: [[f32; 2]; 4]) -> Self {
        let side = |from: usize| [0, 1].map(|axis| corners[from + 1][axis] - corners[from][axis]);
        let [along, across] = [side(0), side(1)];
        let [x, y] = [0, 1].map(|axis| corners[0][axis].midpoint(corners[2][axis]));
        let [width, height] = [along, across].map(|[x, y]| x.hypot(y));
        Self { x, y, width, height, angle: along[1].atan2(along[0]), corners }
    }
}

/// A field is there if the task gives answers of its kind.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Answers {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) classes: Option<Vec<Class>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) detections: Option<Vec<Detection>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) segments: Option<Vec<Segment>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) poses: Option<Vec<Pose>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wake_words: Option<Vec<Class>>,
}

/// Names findings, and maps them to their photo.
pub(crate) struct Translator<'a> {
    pub(crate) task: &'a Task,
    pub(crate) frame: Frame,
}

impl Translator<'_> {
    /// A mask gives its largest `top` segments.
    pub(crate) fn answers(&self, findings: &Findings, top: Option<usize>) -> Answers {
        let mut answers = Answers::default();
        match findings {
            Findings::Classes(classes) => {
                answers.classes = Some(classes.iter().map(|class| self.class(class)).collect())
            }
            Findings::Detections(found) => {
                answers.detections = Some(found.iter().map(|&found| self.detection(&found.into())).collect());
            }
            Findings::Objects(found) => {
                answers.detections = Some(found.iter().map(|found| self.detection(found)).collect())
            }
            Findings::Mask(_) | Findings::Poses(_) | Findings::People { .. } => {}
        }
        if let Findings::Poses(poses) | Findings::People { poses, .. } = findings {
            answers.poses = Some(poses.iter().map(|pose| self.pose(pose)).collect());
        }
        if let Findings::Mask(mask) | Findings::People { mask, .. } = findings {
            let largest = mask.segments(&self.frame).into_iter().take(top.unwrap_or(usize::MAX));
            let segment = |crate::Segment { index, share, bounds }| Segment {
                index,
                label: self.label(index),
                share,
                bounds: self.frame.bounds(bounds),
            };
            answers.segments = Some(largest.map(segment).collect());
        }
        answers
    }

    fn label(&self, index: usize) -> Option<String> {
        self.task.labels().get(index).map(Into::into)
    }

    fn class(&self, &crate::Class { index, score }: &crate::Class) -> Class {
        Class { index, label: self.label(index), score }
    }

    fn detection(&self, object: &Object) -> Detection {
        let crate::Detection { index, score, bounds } = object.detection;
        Detection {
            index,
            label: self.label(index),
            score,
            bounds: self.frame.bounds(bounds),
            turned_box: object.turned.map(|turned| TurnedBox::of_corners(turned.corners_in(&self.frame))),
            mask: object.mask.clone().map(|of_input| Mask { of_input, frame: self.frame }),
            keypoints: self.keypoints(&object.keypoints),
        }
    }

    fn pose(&self, pose: &crate::Pose) -> Pose {
        let index = pose.detection.map(|detection| detection.index);
        Pose {
            score: pose.score,
            index,
            label: index.and_then(|index| self.label(index)),
            bounds: pose.detection.map(|detection| self.frame.bounds(detection.bounds)),
            keypoints: self.keypoints(&pose.keypoints),
        }
    }

    fn keypoints(&self, keypoints: &[crate::Keypoint]) -> Vec<Keypoint> {
        let keypoint = |&crate::Keypoint { index, score, place }| {
            let [x, y] = self.frame.point(place);
            Keypoint { index, label: self.task.keypoint_name(index).map(Into::into), score, x, y }
        };
        keypoints.iter().map(keypoint).collect()
    }
}
