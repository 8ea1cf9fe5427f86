//! `edgerun run`: invokes a model on each group of inputs, and reports the answers.

mod answers;
mod arguments;
mod drawing;
mod output_dir;
mod report;
mod supply;
mod task;

use std::ops::ControlFlow;

use answers::Answers;
pub use arguments::RunArguments;
use drawing::Drawing;
use edgerun_tasks::{Frame, ImageShape, Selection, Task};
use output_dir::OutputDir;
use report::{Closing, Invocation, Printer};
use supply::Supply;

use crate::failure::Failure;
use crate::inputs::{Feed, FeedKind, Group, recognized_task};
use crate::loaded::{Answer, Loaded};
use crate::output_files::Files;
use crate::tensors::Summary;
use crate::terminal::{counted, note, readable_time};
use crate::{interrupt, unused};

pub fn run(arguments: &RunArguments) -> Result<(), Failure> {
    let mut loaded = Loaded::open(&arguments.model, &arguments.spread, &arguments.common)?;
    let task = task::choose(&loaded, arguments)?;
    let task_kind = task.as_ref().map(Task::kind);
    // The tensors of `--task raw` are those that the recognized task would see.
    let input_kind = task_kind.or_else(|| recognized_task(loaded.last(), loaded.inputs(), loaded.outputs()));
    let feed = Feed::open(&arguments.inputs, loaded.first(), loaded.inputs(), input_kind, arguments.draw.is_some())?;
    let kind = feed.kind;
    let is_live = feed.is_live();
    if kind == FeedKind::Single {
        unused::warn(&[("--interval", arguments.interval.is_some())], "there is only one invocation");
    }
    let writes_files = arguments.draw.is_some() || arguments.output_dir.is_some();
    let mut files = Files::default();
    if writes_files {
        files.protect(loaded.files.iter().chain(&arguments.labels).chain(feed.files()));
    }
    let mut recorder = Recorder {
        task,
        selection: arguments.selection(),
        whole: Frame::whole(loaded.inputs().first().and_then(ImageShape::of).map_or([1, 1], |shape| shape.size)),
        drawing: arguments.draw.as_deref().map(|path| Drawing { path, files: &files, kind }),
        output_dir: arguments.output_dir.as_deref().map(|path| OutputDir::new(path, loaded.outputs(), &files, kind)),
        count: 0,
        invoke_us: 0.0,
        has_seen_nan: false,
    };

    interrupt::watch()?;
    let mut printer = Printer::new(&feed, arguments.common.json);
    let progress = feed.progress.clone();
    let mut supply = Supply::new(feed, arguments.interval);
    let outcome = loaded.invoke_all(
        |may_wait| supply.poll(may_wait),
        |group, answer| {
            let is_read = progress.suspend(|| printer.print(&recorder.record(group, answer)?))?;
            // The files are wanted even if a reader such as `head` has left, unless they may never end.
            let goes_on = is_read || writes_files && !is_live;
            Ok(if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        },
    );
    progress.finish_and_clear();
    let written = recorder.output_dir.map_or(Ok(()), OutputDir::finish);
    let outcome = outcome.and(written);

    let setup = &loaded.setup;
    let closed = printer.close(&Closing {
        setup,
        task: task_kind.map(|kind| kind.to_string()),
        errors: &supply.errors,
        failure: outcome.as_ref().err().map(Failure::message),
        interrupted: interrupt::has_come(),
    });
    outcome.and(closed)?;
    if recorder.count > 0 {
        note(&format!(
            "{setup}: loaded in {}, {} in {}",
            readable_time(setup.load_us),
            counted(recorder.count, "invocation"),
            readable_time(recorder.invoke_us)
        ));
    }
    supply.verdict()
}

/// Turns each answer into a result, and into the files that were asked for.
struct Recorder<'a> {
    task: Option<Task>,
    selection: Selection,
    /// Stands in where the input was no photo.
    whole: Frame,
    drawing: Option<Drawing<'a>>,
    output_dir: Option<OutputDir<'a>>,
    /// The results so far, and the time that they took.
    count: usize,
    invoke_us: f64,
    has_seen_nan: bool,
}

impl Recorder<'_> {
    fn record(&mut self, group: Group, answer: Answer) -> Result<Invocation, Failure> {
        let Answer { outputs, tensors, microseconds, ran } = answer;
        let mut answers = None;
        if let Some(task) = &self.task {
            let findings = task.decode(&outputs, self.selection);
            self.drawing.iter().try_for_each(|drawing| drawing.draw(self.count, &group, &findings, task.labels()))?;
            answers = Answers::new(&findings, task.labels(), &group.frame.unwrap_or(self.whole), self.selection.top);
        }
        self.output_dir.iter_mut().try_for_each(|folder| folder.add(tensors, &outputs))?;
        let outputs = Vec::from_iter(tensors.iter().zip(&outputs).map(|(tensor, bytes)| Summary::new(tensor, bytes)));
        if let Some(position) = outputs.iter().position(|output| output.nan_count > 0).filter(|_| !self.has_seen_nan) {
            self.has_seen_nan = true;
            note(&format!("warning: output {position} holds NaN (not a number), first in result {}", self.count));
        }
        self.count += 1;
        self.invoke_us += microseconds;
        let scaling = group.scaling.map(Into::into);
        Ok(Invocation { source: group.source, ran, invoke_us: microseconds, scaling, outputs, answers })
    }
}
