//! EQUAL, LESS and their like, which share their kernels.

use edgerun_kernels::reference::compare::{Relation, Rounded, exact_order};
use edgerun_model::Builtin;

use super::{Pair, pairwise, zip};
use crate::ops::prelude::*;
use crate::plan::builtin_of;

fn lower<'a>(op: &mut Lowering<'_, '_, 'a>, element: TensorType) -> Result<(Pair<'a>, Relation)> {
    let relation = match builtin_of(op.operator.code) {
        Builtin::EQUAL => Relation::EQUAL,
        Builtin::NOT_EQUAL => Relation::NOT_EQUAL,
        Builtin::LESS => Relation::LESS,
        Builtin::LESS_EQUAL => Relation::LESS_EQUAL,
        Builtin::GREATER => Relation::GREATER,
        _ => Relation::GREATER_EQUAL,
    };
    Ok((Pair::with_types(op, [element, TensorType::Bool], 0)?, relation))
}

fn lower_stored<T: Element>(op: &mut Lowering) -> Result<()> {
    let (pair, relation) = lower(op, T::TYPE)?;
    op.emit(REFERENCE, &pair.with(relation))
}

fn run_stored<T: Pod + PartialOrd>(call: Call) -> Outcome {
    zip(call, |relation: &Relation, left: T, right: T| Flag::new(relation.holds(left.partial_cmp(&right))))
}

pub(in crate::ops) const fn stored<T: Element + PartialOrd>() -> Implementation {
    Implementation::new(lower_stored::<T>, const { &[pairwise("compare", run_stored::<T>)] })
}

pub(in crate::ops) const FLAGS: Implementation =
    Implementation::new(lower_stored::<Flag>, &[pairwise("compare", run_flags)]);

fn run_flags(call: Call) -> Outcome {
    zip(call, |relation: &Relation, left: Flag, right: Flag| {
        Flag::new(relation.holds(left.holds().partial_cmp(&right.holds())))
    })
}

/// The positions of the kernels for quantized values, after the one that compares them as they are stored.
const ROUNDED: u8 = 1;
const EXACT: u8 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Scaled {
    relation: Relation,
    rounded: Rounded,
    inputs: [Affine; 2],
}

pub(in crate::ops) const fn quantized<T: Quantized + Element>() -> Implementation {
    let kernels = const {
        &[
            pairwise("compare", run_stored::<T>),
            pairwise("compare", run_rounded::<T>),
            pairwise("compare", run_exact::<T>),
        ]
    };
    Implementation::new(lower_quantized::<T>, kernels)
}

fn run_rounded<T: Quantized>(call: Call) -> Outcome {
    zip(call, |scaled: &Scaled, left: T, right| {
        Flag::new(scaled.relation.holds(Some(scaled.rounded.order(left, right))))
    })
}

fn run_exact<T: Quantized>(call: Call) -> Outcome {
    zip(call, |scaled: &Scaled, left: T, right| {
        Flag::new(scaled.relation.holds(exact_order(&scaled.inputs, left, right)))
    })
}

fn lower_quantized<T: Quantized + Element>(op: &mut Lowering) -> Result<()> {
    let (pair, relation) = lower(op, T::TYPE)?;
    if [pair.inputs[0].optional_affine()?, pair.inputs[1].optional_affine()?] == [None; 2] {
        return op.emit(REFERENCE, &pair.with(relation));
    }
    let inputs = [pair.inputs[0].affine()?, pair.inputs[1].affine()?];
    // LiteRT orders int16 values as they are stored. The exact order is the same wherever that is right.
    let is_rounded = size_of::<T>() == 1 || matches!(relation, Relation::EQUAL | Relation::NOT_EQUAL);
    let (kernel, rounded) = Rounded::new::<T>(inputs)
        .filter(|_| is_rounded)
        .map_or((EXACT, Rounded::zeroed()), |rounded| (ROUNDED, rounded));
    op.emit(kernel, &pair.with(Scaled { relation, rounded, inputs }))
}
