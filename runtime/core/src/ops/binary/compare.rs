//! EQUAL, LESS and their like, which share their kernels.

use bytemuck::{Pod, Zeroable};
use edgerun_kernels::reference::compare::{Relation, Rounded, exact_order};
use edgerun_model::Builtin;

use super::{Pair, zip};
use crate::ops::prelude::*;
use crate::plan::builtin_of;

fn lower<'a>(node: &mut Node<'_, '_, 'a>, element: TensorType) -> Result<(Pair<'a>, Relation)> {
    let relation = match builtin_of(node.operator.code) {
        Builtin::EQUAL => Relation::EQUAL,
        Builtin::NOT_EQUAL => Relation::NOT_EQUAL,
        Builtin::LESS => Relation::LESS,
        Builtin::LESS_EQUAL => Relation::LESS_EQUAL,
        Builtin::GREATER => Relation::GREATER,
        _ => Relation::GREATER_EQUAL,
    };
    Ok((Pair::with_types(node, [element, TensorType::Bool], 0)?, relation))
}

fn lower_stored<T: Element>(node: &mut Node) -> Result<()> {
    let (pair, relation) = lower(node, T::TYPE)?;
    pair.emit(node, REFERENCE, bytes_of(&relation))
}

fn run_stored<T: Pod + PartialOrd>(call: Call) -> Outcome {
    zip(call, |relation: &Relation, left: T, right: T| Flag::new(relation.holds(left.partial_cmp(&right))))
}

pub(in crate::ops) const fn stored<T: Element + PartialOrd>() -> Implementation {
    implementation!(lower_stored::<T>; "compare" => run_stored::<T>)
}

pub(in crate::ops) const FLAGS: Implementation = implementation!(lower_stored::<Flag>; "compare" => |call| {
    zip(call, |relation: &Relation, left: Flag, right: Flag| Flag::new(relation.holds(left.holds().partial_cmp(&right.holds()))))
});

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Scaled {
    relation: Relation,
    rounded: Rounded,
    inputs: [Affine; 2],
}

pub(in crate::ops) const fn quantized<T: Quantized + Element>() -> Implementation {
    implementation!(
        lower_quantized::<T>;
        "compare" => run_stored::<T>,
        "compare" => |call| zip(call, |scaled: &Scaled, left: T, right| Flag::new(scaled.relation.holds(Some(scaled.rounded.order(left, right))))),
        "compare" => |call| zip(call, |scaled: &Scaled, left: T, right| Flag::new(scaled.relation.holds(exact_order(&scaled.inputs, left, right))))
    )
}

fn lower_quantized<T: Quantized + Element>(node: &mut Node) -> Result<()> {
    let (pair, relation) = lower(node, T::TYPE)?;
    if [pair.inputs[0].optional_affine()?, pair.inputs[1].optional_affine()?] == [None; 2] {
        return pair.emit(node, REFERENCE, bytes_of(&relation));
    }
    let inputs = [pair.inputs[0].affine()?, pair.inputs[1].affine()?];
    // LiteRT orders int16 values as they are stored. The exact order is the same wherever that is right.
    let is_rounded = size_of::<T>() == 1 || matches!(relation, Relation::EQUAL | Relation::NOT_EQUAL);
    let (kernel, rounded) =
        Rounded::new::<T>(inputs).filter(|_| is_rounded).map_or((2, Rounded::zeroed()), |rounded| (1, rounded));
    pair.emit(node, kernel, bytes_of(&Scaled { relation, rounded, inputs }))
}
