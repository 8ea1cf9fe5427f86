//! The inputs of a command line, as one group after another.

mod arguments;
mod bad_file;
mod dealer;
mod feed;
mod file_set;
mod folders;
mod group;
mod live;
mod pictures;
mod random;

pub use arguments::InputArguments;
pub use bad_file::BadFile;
use edgerun::{Model, TensorInfo};
use edgerun_tasks::{Task, TaskKind};
pub use feed::{Feed, FeedKind, MAX_HELD_BYTES};
pub use folders::entries_of;
pub use group::Group;
pub use pictures::PictureArguments;
pub use random::random_groups;

/// The task that decides how photos are fitted, where the user names none.
pub fn recognized_task(model: &Model, inputs: &[TensorInfo], outputs: &[TensorInfo]) -> Option<TaskKind> {
    Task::recognize(model, inputs, outputs).map(|task| task.input_kind())
}
