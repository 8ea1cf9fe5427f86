//! What a predictor answers.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use edgerun_session::TensorInfo;

use super::context::{Context, Part};
use super::engine::{Invocation, Stage};
use crate::answer::{Answers, Class, Detection, Pose, Segment};
use crate::summary::Summary;
use crate::{Error, Findings, Photo, Pixels, Task, draw};

/// The answer for one input, with the best first in each list. A list is empty if the task has nothing of its kind.
///
/// Places are in the pixels of the upright photo, or of the model's input if there was no photo.
pub struct Prediction {
    pub(super) context: Context,
    pub(super) invocation: Invocation,
    pub(super) task: Option<Arc<Task>>,
    pub(super) findings: Option<Findings>,
    pub(super) answers: Answers,
    pub(super) summaries: OnceLock<Vec<Summary>>,
}

impl Prediction {
    /// What a classifier sees or hears.
    pub fn classes(&self) -> &[Class] {
        self.answers.classes.as_deref().unwrap_or_default()
    }

    /// The objects, with their masks or turned boxes if the model gives those.
    pub fn detections(&self) -> &[Detection] {
        self.answers.detections.as_deref().unwrap_or_default()
    }

    /// The classes of a segmenter's mask, the largest first.
    pub fn segments(&self) -> &[Segment] {
        self.answers.segments.as_deref().unwrap_or_default()
    }

    /// The people, with their keypoints.
    pub fn poses(&self) -> &[Pose] {
        self.answers.poses.as_deref().unwrap_or_default()
    }

    /// The wake word, once for each time that it has just been heard.
    pub fn wake_words(&self) -> &[Class] {
        self.answers.wake_words.as_deref().unwrap_or_default()
    }

    /// The class that a segmenter gives a pixel of the photo, unless it did not see that pixel.
    pub fn class_at(&self, x: u32, y: u32) -> Option<usize> {
        let (Findings::Mask(mask) | Findings::People { mask, .. }) = self.findings.as_ref()? else { return None };
        mask.class_at(self.context.frame?.fraction([x, y].map(|at| at as f32 + 0.5)))
    }

    /// The width and the height of the photo, if there was one.
    pub fn photo_size(&self) -> Option<[u32; 2]> {
        self.context.frame.map(|frame| frame.size())
    }

    /// The answer in fractions of the model's input, if there is a task.
    pub fn findings(&self) -> Option<&Findings> {
        self.findings.as_ref()
    }

    /// Each of the model's outputs, and its bytes; see [`real_values`](crate::real_values).
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = (&TensorInfo, &[u8])> {
        self.invocation.tensors.iter().zip(self.invocation.outputs.iter().map(Vec::as_slice))
    }

    /// Which frame, window or row it is for, if its input has several.
    pub fn part(&self) -> Option<Part> {
        self.context.part
    }

    /// Where it was computed: once, or for each segment of a model.
    pub fn stages(&self) -> &[Stage] {
        &self.invocation.stages
    }

    /// How long the model took. In a stream, that includes waiting for a device.
    pub fn duration(&self) -> Duration {
        self.invocation.duration
    }

    /// What was guessed or lost when its input was converted.
    pub fn warnings(&self) -> &[String] {
        &self.context.warnings
    }

    /// The photo with the answer on it, as a file of the kind that has `extension`: png, jpg, bmp or webp.
    ///
    /// Pixels that were only borrowed have not been kept, and need [`draw_on`](Self::draw_on).
    pub fn draw(&self, extension: &str) -> Result<Vec<u8>, Error> {
        self.draw_photo(self.context.photo.as_ref().ok_or(Error::Usage("there is no photo to draw on"))?, extension)
    }

    /// Like [`draw`](Self::draw), on a picture of the size that was predicted on.
    pub fn draw_on(&self, pixels: Pixels, extension: &str) -> Result<Vec<u8>, Error> {
        if self.photo_size() != Some(pixels.size()) {
            return Err(Error::Usage("the picture to draw on has another size than the one that was predicted on"));
        }
        self.draw_photo(&pixels.into(), extension)
    }

    fn draw_photo(&self, photo: &Photo, extension: &str) -> Result<Vec<u8>, Error> {
        let (Some(task), Some(findings), Some(frame)) = (&self.task, &self.findings, &self.context.frame) else {
            return Err(Error::Usage("there is no answer to draw, since no task is known for this model"));
        };
        draw(photo, frame, findings, task.labels(), extension)
    }

    #[doc(hidden)]
    pub fn context(&self) -> &Context {
        &self.context
    }

    #[doc(hidden)]
    pub fn summaries(&self) -> &[Summary] {
        self.summaries.get_or_init(|| self.outputs().map(|(tensor, bytes)| Summary::new(tensor, bytes)).collect())
    }
}

impl fmt::Debug for Prediction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Prediction({})", self.to_json_without_tensors())
    }
}
