//! The inputs of a command line, as one group after another.

mod arguments;
mod dealer;
mod feed;
mod file_set;
mod folders;
mod group;
mod live;

use std::path::Path;

pub use arguments::InputArguments;
use edgerun::{Model, TensorInfo};
use edgerun_tasks::{RandomTensors, Task, TaskKind};
pub use feed::{Feed, FeedKind, MAX_HELD_BYTES};
pub use group::{Group, Source};
use serde::Serialize;

use crate::failure::Failure;
use crate::loaded::path_of;

const STANDARD_INPUT: &str = "-";

#[derive(Serialize)]
pub struct BadFile {
    pub input: String,
    pub error: String,
}

impl BadFile {
    fn new(path: &Path, error: impl ToString) -> Self {
        Self { input: name_of(path), error: error.to_string() }
    }
}

impl From<BadFile> for Failure {
    fn from(bad: BadFile) -> Self {
        Self::bad_file(bad.input.as_ref(), bad.error)
    }
}

fn name_of(path: &Path) -> String {
    if path == STANDARD_INPUT { "standard input".into() } else { path.display().to_string() }
}

/// The task that decides how photos are fitted, where the user names none.
pub fn recognized_task(model: &Model, inputs: &[TensorInfo], outputs: &[TensorInfo]) -> Option<TaskKind> {
    Task::recognize(model, inputs, outputs).map(|task| task.kind())
}

/// Seeded groups without end.
pub fn random_groups(
    arguments: &InputArguments,
    model: &Model,
    tensors: &[TensorInfo],
) -> impl Iterator<Item = Result<Group, Failure>> {
    let mut random = RandomTensors::new(arguments.seed());
    std::iter::repeat_with(move || {
        let drawn = tensors.iter().map(|tensor| random.draw(tensor)).collect::<Result<_, _>>();
        Ok(Group { tensors: drawn.map_err(|error| Failure::bad_file(path_of(model), error))?, ..Group::default() })
    })
}
