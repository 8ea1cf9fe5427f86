//! Inputs for a command line that names none.

use edgerun::{Model, TensorInfo};
use edgerun_tasks::RandomTensors;

use super::arguments::InputArguments;
use super::group::Group;
use crate::failure::Failure;
use crate::loaded::path_of;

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
