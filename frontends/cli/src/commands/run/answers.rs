//! A task's findings, with their names and in the photo's pixels.

use edgerun_tasks::{Findings, Frame, KEYPOINT_NAMES, Labels};
use serde::Serialize;

use crate::table::Align::{Left, Right};
use crate::table::table;

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Answers {
    Classes(Vec<Class>),
    Detections(Vec<Detection>),
    Segments(Vec<Segment>),
    Poses(Vec<Pose>),
}

#[derive(Serialize)]
pub struct Named {
    index: usize,
    label: Option<String>,
}

#[derive(Serialize)]
pub struct Class {
    #[serde(flatten)]
    class: Named,
    score: f64,
}

#[derive(Serialize)]
pub struct Detection {
    #[serde(flatten)]
    class: Named,
    score: f32,
    r#box: [f32; 4],
}

#[derive(Serialize)]
pub struct Segment {
    #[serde(flatten)]
    class: Named,
    share: f32,
    r#box: [f32; 4],
}

#[derive(Serialize)]
pub struct Pose {
    score: f32,
    keypoints: Vec<Keypoint>,
}

#[derive(Serialize)]
struct Keypoint {
    index: usize,
    label: &'static str,
    score: f32,
    x: f32,
    y: f32,
}

impl Answers {
    pub fn new(findings: &Findings, labels: &Labels, frame: &Frame, top: Option<usize>) -> Option<Self> {
        let named = |index| Named { index, label: labels.get(index).map(Into::into) };
        Some(match findings {
            Findings::Classes(classes) => Self::Classes(
                classes.iter().map(|found| Class { class: named(found.index), score: found.score }).collect(),
            ),
            Findings::Detections(found) => Self::Detections(Vec::from_iter(found.iter().map(|found| Detection {
                class: named(found.index),
                score: found.score,
                r#box: frame.bounds(found.bounds),
            }))),
            Findings::Mask(mask) => Self::Segments(Vec::from_iter(
                mask.segments(frame).iter().take(top.unwrap_or(usize::MAX)).map(|found| Segment {
                    class: named(found.index),
                    share: found.share,
                    r#box: frame.bounds(found.bounds),
                }),
            )),
            Findings::Poses(poses) => Self::Poses(poses.iter().map(|pose| Pose::new(pose, frame)).collect()),
            _ => return None,
        })
    }

    /// There are none if nothing was found.
    pub fn lines(&self) -> Vec<String> {
        let boxes = |first, rows: Vec<(f32, &Named, [f32; 4])>| {
            let headings = [
                (first, Right),
                ("class", Right),
                ("x_min", Right),
                ("y_min", Right),
                ("x_max", Right),
                ("y_max", Right),
                ("label", Left),
            ];
            table(
                headings,
                rows.into_iter().map(|(score, class, edges)| {
                    let [left, top, right, bottom] = edges.map(|edge| format!("{edge:.0}"));
                    [format!("{score:.3}"), class.index.to_string(), left, top, right, bottom, class.name()]
                }),
            )
        };
        let lines = match self {
            Self::Classes(classes) => {
                let rows = classes
                    .iter()
                    .map(|Class { class, score }| [format!("{score:.3}"), class.index.to_string(), class.name()]);
                table([("score", Right), ("class", Right), ("label", Left)], rows)
            }
            Self::Detections(found) => {
                boxes("score", found.iter().map(|found| (found.score, &found.class, found.r#box)).collect())
            }
            Self::Segments(found) => {
                boxes("share", found.iter().map(|found| (found.share, &found.class, found.r#box)).collect())
            }
            Self::Poses(poses) => {
                let points = poses
                    .iter()
                    .enumerate()
                    .flat_map(|(person, pose)| pose.keypoints.iter().map(move |point| (person, point)));
                let rows = points.map(|(person, Keypoint { label, score, x, y, .. })| {
                    [person.to_string(), format!("{score:.3}"), format!("{x:.0}"), format!("{y:.0}"), label.to_string()]
                });
                table([("person", Right), ("score", Right), ("x", Right), ("y", Right), ("keypoint", Left)], rows)
            }
        };
        if lines.len() > 1 { lines } else { Vec::new() }
    }
}

impl Named {
    fn name(&self) -> String {
        self.label.as_deref().unwrap_or("-").to_owned()
    }
}

impl Pose {
    fn new(pose: &edgerun_tasks::Pose, frame: &Frame) -> Self {
        let keypoints = pose.keypoints.iter().map(|point| {
            let [x, y] = frame.point(point.place);
            Keypoint { index: point.index, label: KEYPOINT_NAMES[point.index], score: point.score, x, y }
        });
        Self { score: pose.score, keypoints: keypoints.collect() }
    }
}
