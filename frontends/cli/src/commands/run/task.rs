//! The task of a run, with its labels.

use std::fs::File;

use edgerun_tasks::{Task, TaskKind};

use super::arguments::{RunArguments, TaskChoice};
use crate::failure::Failure;
use crate::loaded::{Loaded, path_of};
use crate::terminal::note;

/// The one that the user names, or else the one that is recognized.
pub fn choose(loaded: &Loaded, arguments: &RunArguments) -> Result<Option<Task>, Failure> {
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
        arguments.warn_of_unused_selection();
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
    let file = arguments.labels.as_deref().unwrap_or(path_of(model));
    task.labels().warnings().iter().for_each(|warning| note(&format!("warning: {}: {warning}", file.display())));
    if task.is_guess() {
        note(
            "the output comes from a linear layer, and is taken for a classifier's logits; --task raw gives it as values",
        );
    }
    Ok(Some(task))
}
