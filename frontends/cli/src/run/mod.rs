//! `edgerun run`: invokes a model on each group of inputs, and reports the answers.

mod answers;
mod arguments;
mod report;

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use answers::Answers;
pub use arguments::RunArguments;
use arguments::TaskChoice;
use edgerun::TensorInfo;
use edgerun_tasks::{Findings, Frame, ImageShape, Task, TaskKind};
use report::{Invocation, RunReport};

use crate::failure::Failure;
use crate::inputs::{Feed, FeedKind, Group};
use crate::loaded::{Answer, Loaded, path_of};
use crate::output_files::{write_file, write_outputs};
use crate::tensors::Summary;
use crate::terminal::{self, counted, note, readable_time};

pub fn run(arguments: &RunArguments) -> Result<(), Failure> {
    let mut loaded = Loaded::open(&arguments.model, &arguments.spread, &arguments.common)?;
    let task = task(&loaded, arguments)?;
    let task_kind = task.as_ref().map(Task::kind);
    // The tensors of `--task raw` are those that the recognized task would see.
    let input_kind =
        task_kind.or_else(|| Task::recognize(loaded.last(), loaded.inputs(), loaded.outputs()).map(|task| task.kind()));
    let Feed { groups, kind, files, progress } =
        Feed::open(&arguments.inputs, loaded.first(), loaded.inputs(), input_kind, arguments.draw.is_some())?;
    let recorder = Recorder {
        arguments,
        task,
        outputs: loaded.outputs().to_vec(),
        whole: Frame::whole(loaded.inputs().first().and_then(ImageShape::of).map_or([1, 1], |shape| shape.size)),
        is_single: kind == FeedKind::Single,
        is_stream: kind == FeedKind::Stream,
        originals: files.iter().filter(|_| arguments.draw.is_some()).flat_map(|file| file.canonicalize()).collect(),
    };

    let (mut results, mut errors, is_read) = (Vec::new(), Vec::new(), Cell::new(true));
    let good = groups.take_while(|_| is_read.get()).filter_map(|group| {
        let bad = match group {
            Ok(group) => return Some(group),
            Err(bad) => bad,
        };
        if kind == FeedKind::Batch {
            progress.suspend(|| note(&format!("error: {}: {}", bad.input, bad.error)));
        }
        errors.push(bad);
        None
    });
    let paced = good.enumerate().map(|(number, group)| {
        arguments.interval.filter(|_| number > 0).into_iter().for_each(std::thread::sleep);
        group
    });
    let (mut count, mut invoke_us) = (0, 0.0);
    loaded.invoke_all(paced, |group, answer| {
        let invocation = recorder.record(count, group, answer)?;
        (count, invoke_us) = (count + 1, invoke_us + invocation.invoke_us);
        match kind {
            FeedKind::Stream => is_read.set(terminal::print_while_read(&invocation, true)?),
            _ => results.push(invocation),
        }
        Ok(())
    })?;
    progress.finish_and_clear();

    let setup = &loaded.setup;
    if kind != FeedKind::Stream {
        let report = RunReport {
            setup,
            task: task_kind.map(|kind| kind.to_string()),
            results,
            errors: &errors,
            is_single: recorder.is_single,
        };
        terminal::print(&report, arguments.common.json)?;
    }
    if count > 0 {
        note(&format!(
            "{setup}: loaded in {}, {} in {}",
            readable_time(setup.load_us),
            counted(count, "invocation"),
            readable_time(invoke_us)
        ));
    }
    match errors.len() {
        bad @ 1.. if kind == FeedKind::Batch => {
            Err(Failure::bad_files(format!("{bad} of {} could not be used", counted(files.len(), "file"))))
        }
        _ => errors.pop().map_or(Ok(()), |bad| Err(bad.into())),
    }
}

fn task(loaded: &Loaded, arguments: &RunArguments) -> Result<Option<Task>, Failure> {
    let (model, inputs, outputs) = (loaded.last(), loaded.inputs(), loaded.outputs());
    let named = |kind| Task::of_kind(kind, model, inputs, outputs);
    let chosen = match arguments.task {
        Some(TaskChoice::Kind(kind)) => Some(named(kind)),
        Some(TaskChoice::Detect) => Some(named(if outputs.len() == 4 { TaskKind::Ssd } else { TaskKind::Yolo })),
        Some(TaskChoice::Raw) if arguments.labels.is_some() => {
            return Err(Failure::usage("--task raw has no use for --labels"));
        }
        Some(TaskChoice::Raw) => None,
        // Whoever gives labels knows that there are classes.
        None => Task::recognize(model, inputs, outputs)
            .map(Ok)
            .or_else(|| arguments.labels.as_ref().map(|_| named(TaskKind::Classify))),
    };
    let Some(mut task) = chosen.transpose().map_err(|error| Failure::bad_file(path_of(model), error))? else {
        let nothing_to_draw = Failure::usage("--draw needs a task, and none is known for this model; --task names one");
        return if arguments.draw.is_some() { Err(nothing_to_draw) } else { Ok(None) };
    };
    if let Some(path) = &arguments.labels {
        File::open(path)
            .map_err(Into::into)
            .and_then(|file| task.load_labels(file))
            .map_err(|error| Failure::bad_file(path, error))?;
    } else if let Err(error) = task.load_embedded_labels(model) {
        // The scores are still right when the embedded labels are not.
        note(&format!("warning: the model's own labels are not used (--labels gives others): {error}"));
    }
    Ok(Some(task))
}

/// Turns each answer into a result, and into the files that were asked for.
struct Recorder<'a> {
    arguments: &'a RunArguments,
    task: Option<Task>,
    outputs: Vec<TensorInfo>,
    /// Stands in where the input was no photo.
    whole: Frame,
    is_single: bool,
    is_stream: bool,
    /// The files that no drawing may replace.
    originals: HashSet<PathBuf>,
}

impl Recorder<'_> {
    fn record(
        &self,
        number: usize,
        group: Group,
        Answer { outputs, microseconds, ran }: Answer,
    ) -> Result<Invocation, Failure> {
        let (mut answers, selection) = (None, self.arguments.selection());
        if let Some(task) = &self.task {
            let findings = task.decode(&outputs, selection);
            self.arguments.draw.iter().try_for_each(|path| self.draw(path, number, &group, task, &findings))?;
            answers = Answers::new(&findings, task.labels(), &group.frame.unwrap_or(self.whole), selection.top);
        }
        if let Some(folder) = &self.arguments.output_dir {
            write_outputs(
                &self.outputs,
                &outputs,
                &if self.is_single { folder.clone() } else { folder.join(number.to_string()) },
            )?;
        }
        let outputs = self.outputs.iter().zip(&outputs).map(|(tensor, bytes)| Summary::new(tensor, bytes)).collect();
        Ok(Invocation { source: group.source, ran, invoke_us: microseconds, outputs, answers })
    }

    fn draw(&self, path: &Path, number: usize, group: &Group, task: &Task, findings: &Findings) -> Result<(), Failure> {
        let Some((photo, frame)) = group.photo.as_ref().zip(group.frame) else {
            if self.is_single || self.is_stream {
                return Err(Failure::usage("--draw needs a photo's file as the input"));
            }
            note(&format!("warning: {}: there is no photo to draw on", group.source));
            return Ok(());
        };
        let [stem, extension] =
            [path.file_stem(), path.extension()].map(|part| part.unwrap_or_default().to_string_lossy());
        let path =
            if self.is_single { path.to_owned() } else { path.with_file_name(format!("{stem}_{number}.{extension}")) };
        if path.canonicalize().is_ok_and(|path| self.originals.contains(&path)) {
            return Err(Failure::unwritable(path.display(), "it is one of the inputs"));
        }
        let picture = edgerun_tasks::draw(photo, &frame, findings, task.labels(), &extension);
        write_file(&path, picture.map_err(|error| Failure::unwritable(path.display(), error))?)
    }
}
