//! How a predictor is set up.

use std::path::PathBuf;
use std::str::FromStr;

use edgerun_session::{Device, Options};

use crate::{InputOptions, Selection, TaskKind, UnknownTask};

/// How a model's outputs are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskChoice {
    /// As its graph and its metadata show.
    #[default]
    Recognized,
    /// As this task, for which they only need fitting shapes.
    Kind(TaskKind),
    /// As whichever detector fits.
    Detect,
    /// As bare tensors.
    Raw,
}

impl From<TaskKind> for TaskChoice {
    fn from(kind: TaskKind) -> Self {
        Self::Kind(kind)
    }
}

/// The name of a [`TaskKind`], `detect` or `raw`.
impl FromStr for TaskChoice {
    type Err = UnknownTask;

    fn from_str(name: &str) -> Result<Self, UnknownTask> {
        match name.to_ascii_lowercase().as_str() {
            "raw" => Ok(Self::Raw),
            "detect" | "detection" => Ok(Self::Detect),
            _ => name.parse().map(Self::Kind),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum LabelSource {
    File(PathBuf),
    Names(Vec<String>),
}

/// The settings of a predictor. What is left out comes from the model, or else is the task's default.
#[derive(Clone, Default)]
#[must_use]
pub struct PredictorOptions {
    pub(super) session: Options,
    pub(super) task: TaskChoice,
    pub(super) labels: Option<LabelSource>,
    pub(super) anchors: Option<PathBuf>,
    pub(super) manifest: Option<PathBuf>,
    pub(super) classes: Option<Vec<String>>,
    pub(super) selection: Selection,
    pub(super) input: InputOptions,
}

impl PredictorOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the model with these options: its devices, its threads, its twin and its limits.
    pub fn session(self, session: Options) -> Self {
        Self { session, ..self }
    }

    /// Runs the model on `device`, and on no other.
    pub fn device(self, device: Device) -> Self {
        Self { session: self.session.device(device), ..self }
    }

    /// Names the task, where the model does not show it.
    pub fn task(self, task: impl Into<TaskChoice>) -> Self {
        Self { task: task.into(), ..self }
    }

    /// Names the classes by a file; see [`Labels::read`](crate::Labels::read).
    pub fn labels(self, file: impl Into<PathBuf>) -> Self {
        Self { labels: Some(LabelSource::File(file.into())), ..self }
    }

    /// Names the classes, in the order of their indices.
    pub fn label_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { labels: Some(LabelSource::Names(names.into_iter().map(Into::into).collect())), ..self }
    }

    /// Decodes an SSD or a BlazeFace with the anchors in a file; see [`Anchors::read`](crate::Anchors::read).
    pub fn anchors(self, file: impl Into<PathBuf>) -> Self {
        Self { anchors: Some(file.into()), ..self }
    }

    /// Names a wake word's [`Manifest`](super::Manifest), if that is not beside the model under the same name.
    pub fn manifest(self, file: impl Into<PathBuf>) -> Self {
        Self { manifest: Some(file.into()), ..self }
    }

    /// Reports only these classes. Each is a label, or else an index.
    pub fn classes(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { classes: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Reports at most so many classes, boxes or poses.
    pub fn top(mut self, count: usize) -> Self {
        self.selection.top = Some(count);
        self
    }

    /// Reports only what reaches this score.
    pub fn threshold(mut self, score: f32) -> Self {
        self.selection.threshold = Some(score);
        self
    }

    /// Sets all of the [`Selection`] at once.
    pub fn selection(self, selection: Selection) -> Self {
        Self { selection, ..self }
    }

    /// Says how photos, sound and tables are converted. Its `task` is filled in, unless it is set.
    pub fn input(self, input: InputOptions) -> Self {
        Self { input, ..self }
    }

    /// These with their session's options changed, as the `edgerun` crate does to add its drivers.
    #[doc(hidden)]
    pub fn map_session(self, change: impl FnOnce(&Options) -> Options) -> Self {
        Self { session: change(&self.session), ..self }
    }
}
