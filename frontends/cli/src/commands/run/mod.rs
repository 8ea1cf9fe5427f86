//! `edgerun run`: invokes a model on each group of inputs, and reports the answers.

mod answers;
mod arguments;
mod drawing;
mod output_dir;
mod report;
mod supply;

use std::ops::ControlFlow;

pub use arguments::RunArguments;
use drawing::Drawing;
use edgerun::TensorType;
use edgerun_tasks::{Part, Prediction, Predictor, Task, TaskKind};
use output_dir::OutputDir;
use report::{Closing, Printer};
use supply::Supply;

use crate::failure::Failure;
use crate::inputs::{Feed, FeedKind};
use crate::loaded::{Loaded, microseconds};
use crate::output_files::Files;
use crate::terminal::{counted, note, readable_time};
use crate::{interrupt, unused};

pub fn run(arguments: &RunArguments) -> Result<(), Failure> {
    let mut loaded =
        Loaded::open(&arguments.model, &arguments.spread, &arguments.common, &arguments.predictor_options())?;
    let task = announce_task(&loaded.predictor, arguments)?;
    let feed = Feed::for_predictor(&arguments.inputs, &loaded.predictor, arguments.draw.is_some())?;
    let kind = feed.kind;
    let is_live = feed.is_live();
    if kind == FeedKind::Single {
        unused::warn(&[("--interval", arguments.interval.is_some())], "there is only one invocation");
    }
    let draws_files = arguments.draw.as_ref().is_some_and(|path| path != drawing::STANDARD_OUTPUT);
    let writes_files = draws_files || arguments.output_dir.is_some() || arguments.json_file.is_some();
    let mut files = Files::default();
    if writes_files {
        files.protect(loaded.files.iter().chain(arguments.files_read()).chain(feed.files()));
    }
    let mut printer = Printer::new(&feed, arguments, task, &mut files)?;
    let outputs = loaded.predictor.engine().outputs();
    let mut recorder = Recorder {
        drawing: arguments.draw.as_deref().map(|path| Drawing { path, files: &files, kind }),
        output_dir: arguments.output_dir.as_deref().map(|path| OutputDir::new(path, outputs, &files, kind)),
        ..Recorder::default()
    };

    interrupt::watch()?;
    let progress = feed.progress.clone();
    let mut supply = Supply::new(feed, arguments.interval);
    let outcome = loaded.invoke_all(
        |may_wait| supply.poll(may_wait).map(|next| next.map(|group| (group.tensors, group.context))),
        |prediction| {
            let is_read = progress.suspend(|| -> Result<bool, Failure> {
                let pictures_are_read = recorder.record(&prediction)?;
                // A wake word has some thirty windows a second, and nearly all say nothing.
                let is_window = matches!(prediction.part(), Some(Part::Window { .. }));
                let is_silent = task == Some(TaskKind::WakeWord) && is_window && prediction.wake_words().is_empty();
                Ok((is_silent || printer.print(&prediction)?) && pictures_are_read)
            })?;
            // The files are wanted even if a reader such as `head` has left, unless they may never end.
            let goes_on = is_read || writes_files && !is_live;
            Ok(if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        },
    );
    progress.finish_and_clear();
    let written = recorder.output_dir.take().map_or(Ok(()), OutputDir::finish);
    let outcome = outcome.and(written);

    let setup = &loaded.setup;
    let closed = printer.close(&Closing {
        setup,
        task: task.map(|kind| kind.to_string()),
        errors: &supply.errors,
        failure: outcome.as_ref().err().map(Failure::message),
        interrupted: interrupt::has_come(),
    });
    outcome.and(closed)?;
    if recorder.count > 0 {
        note(&format!("{setup}: loaded in {}, {}", readable_time(setup.load_us), recorder.summary(task)));
    }
    supply.verdict()
}

/// Tells what has been guessed, and refuses what needs a task if there is none.
fn announce_task(predictor: &Predictor, arguments: &RunArguments) -> Result<Option<TaskKind>, Failure> {
    predictor.warnings().iter().for_each(|warning| note(&format!("warning: {warning}")));
    predictor.notes().iter().for_each(|line| note(line));
    if predictor.task().is_none() {
        arguments.warn_of_unused_selection();
        if arguments.draw.is_some() {
            return Err(Failure::usage("--draw needs a task, and none is known for this model; --task names one"));
        }
    }
    Ok(predictor.task().map(Task::kind))
}

/// Writes the files that were asked for, and keeps count.
#[derive(Default)]
struct Recorder<'a> {
    drawing: Option<Drawing<'a>>,
    output_dir: Option<OutputDir<'a>>,
    /// The results so far, and the time that they took.
    count: usize,
    invoke_us: f64,
    wake_words: usize,
    /// With `--live`.
    dropped_frames: Option<usize>,
    has_seen_nan: bool,
}

impl Recorder<'_> {
    /// Returns whether anyone still takes the pictures.
    fn record(&mut self, prediction: &Prediction) -> Result<bool, Failure> {
        let is_read = self.drawing.as_ref().map_or(Ok(true), |drawing| drawing.draw(self.count, prediction))?;
        if let Some(folder) = &mut self.output_dir {
            let (tensors, outputs): (Vec<_>, Vec<_>) =
                prediction.outputs().map(|(tensor, bytes)| (tensor.clone(), bytes)).unzip();
            folder.add(&tensors, &outputs)?;
        }
        if let Some(position) = first_with_nan(prediction).filter(|_| !self.has_seen_nan) {
            self.has_seen_nan = true;
            note(&format!("warning: output {position} holds NaN (not a number), first in result {}", self.count));
        }
        if let Some(Part::Frame { dropped, .. }) = prediction.part() {
            self.dropped_frames = dropped;
        }
        self.count += 1;
        self.invoke_us += microseconds(prediction.duration());
        self.wake_words += prediction.wake_words().len();
        Ok(is_read)
    }

    fn summary(&self, task: Option<TaskKind>) -> String {
        let mut summary = format!("{} in {}", counted(self.count, "invocation"), readable_time(self.invoke_us));
        if let Some(dropped) = self.dropped_frames {
            summary += &format!(", {} dropped", counted(dropped, "late frame"));
        }
        if task == Some(TaskKind::WakeWord) {
            summary += &format!(", the wake word heard {}", counted(self.wake_words, "time"));
        }
        summary
    }
}

/// The position of the first output that holds any. The usual types are spared the summary, which is slower.
fn first_with_nan(prediction: &Prediction) -> Option<usize> {
    prediction.outputs().enumerate().position(|(position, (tensor, bytes))| match tensor.element {
        TensorType::Int8 | TensorType::Uint8 => false,
        TensorType::Float32 => bytes.as_chunks().0.iter().any(|&word| f32::from_le_bytes(word).is_nan()),
        _ => prediction.summaries()[position].nan_count > 0,
    })
}
