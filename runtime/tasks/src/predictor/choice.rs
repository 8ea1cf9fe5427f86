//! The task of a predictor, with its labels.

use std::fs::File;
use std::path::Path;

use super::engine::Engine;
use super::options::{LabelSource, PredictorOptions, TaskChoice};
use super::wake_word::{Manifest, Trigger};
use crate::labels::Listing;
use crate::{Anchors, Error, ImageShape, InputOptions, Task, TaskKind};

/// How a predictor reads its inputs and its outputs.
#[derive(Default)]
pub(super) struct Choice {
    pub(super) task: Option<Task>,
    pub(super) trigger: Option<Trigger>,
    pub(super) input: InputOptions,
    /// What was guessed, and what went wrong without being fatal.
    pub(super) notes: Vec<String>,
    pub(super) warnings: Vec<String>,
}

/// Does `read` on a file, and names that in any error.
pub(super) fn read_file<T>(path: &Path, read: impl FnOnce(File) -> Result<T, Error>) -> Result<T, Error> {
    File::open(path).map_err(Error::Io).and_then(read).map_err(|cause| cause.in_file(path))
}

impl Choice {
    pub(super) fn make(engine: &Engine, options: &PredictorOptions) -> Result<Self, Error> {
        let recognized = || Task::recognize(engine.last(), engine.inputs(), engine.outputs());
        let mut choice = Self { input: options.input.clone(), ..Self::default() };
        let mut task = choose_task(engine, options)?;
        // Bare tensors are those that the recognized task would see.
        let input_kind = task.as_ref().map(Task::input_kind).or_else(|| recognized().as_ref().map(Task::input_kind));
        choice.input.task = choice.input.task.or(input_kind);
        match &mut task {
            Some(task) => choice.set_up(task, engine, options)?,
            None if options.task == TaskChoice::Raw => {}
            None => choice.suggest(engine),
        }
        Ok(Self { task, ..choice })
    }

    fn suggest(&mut self, engine: &Engine) {
        let suggestions = Task::suggestions(engine.last(), engine.inputs(), engine.outputs());
        let advice = match engine.inputs() {
            _ if !suggestions.is_empty() => format!("{} might fit", suggestions.join(" or ")),
            [input] if ImageShape::of(input).is_some_and(|shape| shape.channels == 3) => "no --task fits them".into(),
            // Nobody expects a task of a model for plain numbers.
            _ => return,
        };
        self.notes.push(format!("no task is recognized, so the outputs are given as tensors; {advice}"));
    }

    fn set_up(&mut self, task: &mut Task, engine: &Engine, options: &PredictorOptions) -> Result<(), Error> {
        let mut origin = engine.last().path();
        match &options.labels {
            Some(LabelSource::File(path)) => {
                read_file(path, |file| task.load_labels(file))?;
                origin = Some(path);
            }
            Some(LabelSource::Names(names)) => task.adopt(vec![Listing::InOrder(names.clone())])?,
            // The scores are still right when the embedded labels are not.
            None => {
                let refusal = task.load_embedded_labels(engine.last()).err();
                let explain = |error| format!("the model's own labels are not used (--labels gives others): {error}");
                self.warnings.extend(refusal.map(explain));
            }
        }
        let origin = origin.map_or("the labels".into(), |path| path.display().to_string());
        self.warnings.extend(task.labels().warnings().iter().map(|warning| format!("{origin}: {warning}")));
        self.notes.extend(task.doubt().map(Into::into));
        if task.kind() == TaskKind::WakeWord {
            if options.input.hop_seconds.is_some() {
                return Err(Error::Usage("a wake word model must hear each moment once, so it takes no hop"));
            }
            self.listen(task, engine, options)?;
        }
        options.classes.iter().try_for_each(|names| task.keep_classes(names))
    }

    fn listen(&mut self, task: &mut Task, engine: &Engine, options: &PredictorOptions) -> Result<(), Error> {
        let beside = engine.last().path().map(|model| model.with_extension("json")).filter(|path| path.is_file());
        let manifest = match (&options.manifest, beside) {
            (Some(path), _) => Some(read_file(path, Manifest::read)?),
            // A file of that name may be anything.
            (None, Some(path)) => {
                read_file(&path, Manifest::read).map_err(|error| self.warnings.push(error.to_string())).ok()
            }
            (None, None) => None,
        };
        let trigger = Trigger::new(manifest.as_ref(), options.selection.threshold);
        match manifest {
            Some(manifest) => {
                self.input.feature_step_seconds.get_or_insert(manifest.feature_step_seconds);
                if options.labels.is_none() {
                    task.adopt(vec![Listing::InOrder(vec![manifest.wake_word])])?;
                }
            }
            None => {
                self.notes.push(format!("the wake word has no manifest (--manifest), so as a guess it fires {trigger}"))
            }
        }
        self.trigger = Some(trigger);
        Ok(())
    }
}

/// The one that the user names, or else the one that is recognized.
fn choose_task(engine: &Engine, options: &PredictorOptions) -> Result<Option<Task>, Error> {
    let (model, inputs, outputs) = (engine.last(), engine.inputs(), engine.outputs());
    let named = |kind| Task::of_kind(kind, model, inputs, outputs);
    if let Some(path) = &options.anchors {
        if !matches!(options.task, TaskChoice::Recognized | TaskChoice::Detect | TaskChoice::Kind(TaskKind::Ssd)) {
            return Err(Error::Usage("--anchors goes only with --task ssd"));
        }
        return read_file(path, |file| Task::with_anchors(&Anchors::read(file)?, model, inputs, outputs)).map(Some);
    }
    let chosen = match options.task {
        TaskChoice::Recognized if options.manifest.is_some() => Some(named(TaskKind::WakeWord)),
        // Whoever gives labels knows that there are classes.
        TaskChoice::Recognized => match Task::recognize(model, inputs, outputs) {
            None if options.labels.is_some() => Some(named(TaskKind::Ssd).or_else(|error| match error {
                Error::NeedsAnchors => Err(error),
                _ => named(TaskKind::Classify),
            })),
            recognized => recognized.map(Ok),
        },
        TaskChoice::Kind(kind) => Some(named(kind)),
        TaskChoice::Detect => {
            let is_detector =
                |task: &Task| matches!(task.kind(), TaskKind::Ssd | TaskKind::Yolo | TaskKind::Obb | TaskKind::Fomo);
            let recognized = Task::recognize(model, inputs, outputs).filter(is_detector);
            Some(recognized.map_or_else(|| named(if outputs.len() == 4 { TaskKind::Ssd } else { TaskKind::Yolo }), Ok))
        }
        TaskChoice::Raw if options.labels.is_some() => return Err(Error::Usage("--task raw has no use for --labels")),
        TaskChoice::Raw => None,
    };
    chosen.transpose().map_err(|error| match model.path() {
        Some(path) => error.in_file(path),
        None => error,
    })
}
