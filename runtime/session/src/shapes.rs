//! Input shapes that the caller chooses.

use std::fmt;

use crate::names::sealed::Sealed;
use crate::{Error, Model, Options, TensorInfo};

/// One of a model's inputs. A position or a name converts to it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputKey {
    /// Its position, from 0.
    Position(usize),
    /// Its name, or the signature's name for it.
    Name(String),
}

impl From<usize> for InputKey {
    fn from(position: usize) -> Self {
        Self::Position(position)
    }
}

impl From<&str> for InputKey {
    fn from(name: &str) -> Self {
        Self::Name(name.into())
    }
}

impl fmt::Display for InputKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Position(position) => position.fmt(formatter),
            Self::Name(name) => write!(formatter, "{name:?}"),
        }
    }
}

/// The position and the sizes for each of the chosen shapes, which may differ from the declared ones only in free axes.
pub(crate) fn resolve(model: &Model, options: &Options) -> Result<Vec<(usize, Vec<u32>)>, Error> {
    let chosen = &options.input_shapes;
    if chosen.is_empty() {
        return Ok(Vec::new());
    }
    let (inputs, _) = model.endpoints(|_| None)?;
    let resolve_one = |(input, shape): &(InputKey, Vec<usize>)| {
        let refusal = |reason| Error::InputShape { input: input.clone(), shape: shape.clone(), reason };
        let position =
            input.key().input_position(model, &inputs).ok_or_else(|| no_such_input(input.clone(), shape, &inputs))?;
        Ok((position, sizes_for(&inputs[position], shape, options.frees_all_axes).map_err(refusal)?))
    };
    chosen.iter().map(resolve_one).collect()
}

/// The error for a `shape` that was chosen for none of `inputs`.
pub(crate) fn no_such_input(input: InputKey, shape: &[usize], inputs: &[TensorInfo]) -> Error {
    let names = Vec::from_iter(inputs.iter().map(|tensor| &tensor.name));
    Error::InputShape { input, shape: shape.to_vec(), reason: format!("the model's inputs are {names:?}") }
}

fn sizes_for(declared: &TensorInfo, shape: &[usize], is_free: bool) -> Result<Vec<u32>, String> {
    let may_differ = |axis| declared.free_axes.contains(&axis);
    let fits = shape.len() == declared.shape.len()
        && (0..shape.len()).all(|axis| may_differ(axis) || shape[axis] == declared.shape[axis]);
    if !fits && !is_free {
        let signature: Vec<_> = declared
            .shape
            .iter()
            .enumerate()
            .map(|(axis, &size)| if may_differ(axis) { -1 } else { size as i64 })
            .collect();
        return Err(format!("the model gives it {signature:?}, and only a size of -1 can be chosen"));
    }
    let sizes = shape.iter().map(|&size| u32::try_from(size).ok().filter(|&size| size > 0));
    sizes.collect::<Option<_>>().ok_or_else(|| format!("each size must be from 1 to {}", u32::MAX))
}
