//! Deals the input files out to invocations.

use std::fs::File;

use edgerun::{Model, TensorInfo};
use edgerun_tasks::{RandomTensors, read_input};

use crate::arguments::InputArguments;
use crate::failure::Failure;
use crate::loaded::{path_of, view};
use crate::terminal::{counted, note};

/// The inputs of one invocation.
#[derive(Default)]
pub struct Group {
    /// Empty for random tensors.
    pub files: Vec<String>,
    pub tensors: Vec<Vec<u8>>,
}

/// Seeded groups without end.
pub fn random_groups(seed: u64, model: &Model, tensors: &[TensorInfo]) -> impl Iterator<Item = Result<Group, Failure>> {
    let mut random = RandomTensors::new(seed);
    std::iter::repeat_with(move || {
        let drawn = tensors.iter().map(|tensor| random.draw(tensor)).collect::<Result<_, _>>();
        Ok(Group { files: vec![], tensors: drawn.map_err(|error| Failure::bad_file(path_of(model), error))? })
    })
}

/// At least one group. Every file is read before the first invocation, so that a bad one leaves no partial results.
pub fn read_groups(arguments: &InputArguments, model: &Model, tensors: &[TensorInfo]) -> Result<Vec<Group>, Failure> {
    if arguments.files.is_empty() {
        note(&format!("no input given: using random tensors (--seed {})", arguments.seed));
        return random_groups(arguments.seed, model, tensors).take(1).collect();
    }
    if !arguments.files.len().is_multiple_of(tensors.len()) {
        let (needed, given) = (counted(tensors.len(), "input"), counted(arguments.files.len(), "file"));
        return Err(Failure::bad_file(path_of(model), format!("the model takes {needed} at a time, and got {given}")));
    }
    let view = view(model)?;
    let mut is_announced = vec![false; tensors.len()];
    let mut groups = Vec::new();
    for paths in arguments.files.chunks(tensors.len()) {
        let mut group = Group::default();
        for (position, (path, tensor)) in paths.iter().zip(tensors).enumerate() {
            let file = File::open(path).map_err(|error| Failure::bad_file(path, error))?;
            let input = read_input(file, &view, position, tensor).map_err(|error| Failure::bad_file(path, error))?;
            if let Some(format) = input.pixel_format.filter(|_| !is_announced[position]) {
                note(&format!("input {position}: photos are stretched to {format}"));
                is_announced[position] = true;
            }
            group.files.push(path.display().to_string());
            group.tensors.push(input.bytes);
        }
        groups.push(group);
    }
    Ok(groups)
}
