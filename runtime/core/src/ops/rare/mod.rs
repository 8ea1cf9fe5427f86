//! The operators that few models use. [`OperatorSet::COMMON`](crate::OperatorSet::COMMON) leaves them out.
//!
//! Their arithmetic is here too, and not among the kernels, since no driver and no fast kernel is built on it.

mod audio;
mod combine;
mod conv3d;
mod elementwise;
mod heap;
mod lists;
mod lookup;
mod mediapipe;
mod pose;
mod random;
mod rearrange;
mod scatter;
mod slices;
mod sparse;
mod suppression;
mod table;
mod windows;

pub(super) use table::TABLE;

use super::prelude::*;

/// Input `position`, which must be float32.
fn float_input<'a>(op: &mut Lowering<'_, '_, 'a>, position: usize) -> Result<Value<'a>> {
    op.input(position)?.of_type(TensorType::Float32)
}

/// Gives output `position`, which must have the type `element`, these `sizes`.
fn output_of(op: &mut Lowering, position: usize, element: TensorType, sizes: &[u32]) -> Result<Operand> {
    Ok(op.output(position, Shape::new(sizes.iter().copied())?)?.of_type(element)?.operand)
}

/// `value`, if it is a size of at least 1.
fn positive(name: &'static str, value: i64) -> Result<u32> {
    i32::try_from(value).ok().filter(|&size| size > 0).map(i32::cast_unsigned).ok_or(Problem::Option { name, value })
}

/// The named numbers that a custom operator has as its options.
struct Settings<'a>(edgerun_model::FlexMap<'a>);

impl<'a> Settings<'a> {
    fn of(op: &Lowering<'_, '_, 'a>) -> Result<Self> {
        Ok(Self(edgerun_model::FlexMap::parse(op.operator.custom_options.bytes)?))
    }

    /// One that is absent is 0, as it is for LiteRT.
    fn number(&self, name: &'static str) -> Result<f64> {
        Ok(self.0.number(name)?.unwrap_or(0.0))
    }

    fn positive(&self, name: &'static str) -> Result<u32> {
        positive(name, self.number(name)? as i64)
    }
}
