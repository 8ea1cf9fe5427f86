//! The options that say which part of a model runs, in what shape, and within what limits.

use std::path::Path;

use clap::Args;
use edgerun::engine::Limits;
use edgerun::{InputKey, Limit, Model, Options};

use super::values::positive_seconds;
use crate::failure::Failure;

#[derive(Args)]
#[command(next_help_heading = "Shapes and limits")]
pub struct ModelArguments {
    /// Run the signature with this name, in place of the model's first graph
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,
    /// Choose the sizes that the model leaves open, as in 4x224x224x3. INPUT is a position or a name; without it, the first --shape is for the first input, and so on
    #[arg(long = "shape", value_name = "[INPUT=]SIZES", value_parser = shape, allow_hyphen_values = true)]
    shapes: Vec<(Option<InputKey>, Vec<usize>)>,
    /// Change a limit: arena-bytes, tensors, operators, multiply-adds, nesting or loop-iterations
    #[arg(long = "limit", value_name = "NAME=N", value_parser = limit)]
    limits: Vec<(Limit, u64)>,
    /// End an invocation that takes longer than this many seconds
    #[arg(long, value_name = "S", value_parser = positive_seconds)]
    pub time_limit: Option<std::time::Duration>,
}

impl ModelArguments {
    pub fn open(&self, path: &Path) -> Result<Model, Failure> {
        let model = Model::open(path)?;
        Ok(self.signature.as_ref().map_or_else(|| Ok(model.clone()), |name| model.with_signature(name))?)
    }

    pub fn has_shapes(&self) -> bool {
        !self.shapes.is_empty()
    }

    pub fn limits(&self) -> Limits {
        self.limits.iter().fold(Limits::DEFAULT, |limits, &(limit, value)| limits.with(limit, value))
    }

    pub fn apply(&self, mut options: Options) -> Options {
        for (position, (input, sizes)) in self.shapes.iter().enumerate() {
            options = options.input_shape(input.clone().unwrap_or(position.into()), sizes);
        }
        options = self.limits.iter().fold(options, |options, &(limit, value)| options.limit(limit, value));
        self.time_limit.into_iter().fold(options, Options::time_limit)
    }
}

/// Sizes may be written as other tools print them: `1x8x3`, `1,8,3`, `[1, 8, 3]` or `(8,)`.
fn shape(text: &str) -> Result<(Option<InputKey>, Vec<usize>), String> {
    let (input, sizes) = text.rsplit_once('=').map_or((None, text), |(input, sizes)| (Some(input.trim()), sizes));
    let sizes = sizes.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']).trim();
    let separators: &[char] = if sizes.contains([',', 'x', 'X', '×']) { &[',', 'x', 'X', '×'] } else { &[' '] };
    let size = |size: &str| {
        size.trim().parse().map_err(|_| format!("{:?} is not a size; write them as in 4x224x224x3", size.trim()))
    };
    let sizes = sizes.strip_suffix(',').unwrap_or(sizes).split(separators).map(size).collect::<Result<_, _>>()?;
    Ok((input.map(|input| input.parse().map_or_else(|_| input.into(), InputKey::Position)), sizes))
}

fn limit(text: &str) -> Result<(Limit, u64), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=N")?;
    let names = || Limit::ALL.iter().map(|limit| limit.name()).collect::<Vec<_>>().join(", ");
    let limit = Limit::ALL
        .iter()
        .find(|limit| limit.name() == name.trim())
        .ok_or_else(|| format!("the limits are {}", names()))?;
    let number = value.trim().parse::<f64>().ok().filter(|number| *number >= 0.0 && number.fract() == 0.0);
    let value = number.ok_or("the value must be a whole number, such as 5000 or 2e9")? as u64;
    match Limits::DEFAULT.with(*limit, value).get(*limit) {
        most if most < value => Err(format!("{limit} can be at most {most}")),
        _ => Ok((*limit, value)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_are_read_as_people_write_them() {
        for text in ["2x8x3", "2,8,3", "[2, 8, 3]", "(2, 8, 3,)", " 2 8 3 ", "2 X 8 × 3"] {
            assert_eq!(shape(text), Ok((None, vec![2, 8, 3])), "{text}");
        }
        assert_eq!(shape("1=4"), Ok((Some(InputKey::Position(1)), vec![4])));
        assert_eq!(shape("x=y:0=4x2"), Ok((Some("x=y:0".into()), vec![4, 2])));
        for text in ["", "2x", "2,,3", "-1x3", "1.5", "2x8 3", "a="] {
            assert!(shape(text).is_err(), "{text}");
        }
    }

    #[test]
    fn limits_are_whole_numbers() {
        assert_eq!(limit("multiply-adds=2e9"), Ok((Limit::MultiplyAdds, 2_000_000_000)));
        for text in [
            "nesting",
            "depth=3",
            "nesting=-1",
            "nesting=101",
            "nesting=1.5",
            "nesting=nan",
            "nesting=inf",
            "arena-bytes=2G",
        ] {
            assert!(limit(text).is_err(), "{text}");
        }
    }
}
