//! TensorFlow's tensor lists, in which Keras collects the steps of a recurrent layer.
//!
//! A list's length is known at load, so it is a plain value: its items side by side. Its shape is that length, an
//! item's shape, and the bytes of an element. An item that has not been set is zeros, as in TensorFlow.
//!
//! A new list has no bytes yet, since the batch size of its items is still open. Whatever takes it first settles that.

use edgerun_kernels::reference::movement::BadIndex;

use super::positive;
use crate::ops::movement::{CopyWhole, Zero, copy_whole, zero_whole};
use crate::ops::prelude::*;

/// The positions of the kernels.
const COPY: u8 = 0;
const ZERO: u8 = 1;
const ITEM: u8 = 2;

const fn listing<const SETS: bool>(lower: fn(&mut Lowering) -> Result<()>) -> Implementation {
    let kernels = const {
        &[Kernel::new("copy", copy_whole), Kernel::new("fill", zero_whole), Kernel::new("list item", run_item::<SETS>)]
    };
    Implementation::new(lower, kernels)
}

operation! {
    /// Copies an item into a list, or out of one.
    struct MoveItem {
        reads { source: Operand, index: Operand }
        writes { output: Operand }
    }
}

fn run_item<const SETS: bool>(call: Call) -> Outcome {
    let MoveItem { source, index, output } = call.operation();
    let (reads, [output]) = call.open([output]);
    let source = reads.bytes(source);
    let [list, item] = if SETS { [output.len(), source.len()] } else { [source.len(), output.len()] };
    let start = item * BadIndex::check(reads.get::<i32>(index)[0].get().into(), (list / item) as u32)?;
    match SETS {
        true => output[start..][..item].copy_from_slice(source),
        false => output.copy_from_slice(&source[start..][..item]),
    }
    DONE
}

fn index_of(op: &mut Lowering) -> Result<Operand> {
    Ok(op.input(1)?.of_type(TensorType::Int32)?.scalar()?.operand)
}

/// Input 0, which must be a list whose elements are as wide as those of output 0. Also gives its shape as a tensor's.
fn list_to_read<'a>(op: &mut Lowering<'_, '_, 'a>) -> Result<(Value<'a>, Shape)> {
    let list = op.input(0)?.of_type(TensorType::Variant)?;
    let fits = list.shape.len() >= 2 && list.depth()? as usize * 8 == op.declared_output_type(0)?.bits();
    ensure(fits, list.fault("is not a list of the output's type"))?;
    Ok((list, list.shape.without(|axis| axis + 1 == list.shape.len())?))
}

pub(super) const RESERVE: Implementation = Implementation::new(
    |op| {
        let length = positive("length of a list", op.int(1)?)?;
        op.output_new_list(length)
    },
    &[],
);

pub(super) const FROM_TENSOR: Implementation = listing::<false>(|op| {
    let tensor = op.input(0)?;
    tensor.depth()?;
    let list = op.output(0, tensor.list_shape(None)?)?.of_type(TensorType::Variant)?;
    op.emit(COPY, &CopyWhole { input: tensor.operand, output: list.operand })
});

pub(super) const STACK: Implementation = listing::<false>(|op| {
    let (list, shape) = list_to_read(op)?;
    let output = op.output(0, shape)?;
    op.emit(COPY, &CopyWhole { input: list.operand, output: output.operand })
});

pub(super) const GET_ITEM: Implementation = listing::<false>(|op| {
    op.never_fold_in_branch();
    let (list, shape) = list_to_read(op)?;
    let index = index_of(op)?;
    let item = op.output(0, shape.without(|axis| axis == 0)?)?;
    op.emit(ITEM, &MoveItem { source: list.operand, index, output: item.operand })
});

pub(super) const SET_ITEM: Implementation = listing::<true>(|op| {
    op.never_fold_in_branch();
    let index = index_of(op)?;
    let item = op.input(2)?;
    let output = match op.new_list_length(0) {
        Some(length) => {
            let output = op.output(0, item.list_shape(Some(length))?)?.of_type(TensorType::Variant)?.operand;
            op.emit(ZERO, &Zero { output })?;
            output
        }
        None => list_to_change(op, &item)?,
    };
    op.emit(ITEM, &MoveItem { source: item.operand, index, output })
});

/// The output, with the items of input 0. A loop's own list is changed in place, or each turn would copy all of it.
fn list_to_change(op: &mut Lowering, item: &Value) -> Result<Operand> {
    let list = op.input(0)?.of_type(TensorType::Variant)?;
    let needed = item.list_shape(list.shape.first().copied())?;
    if list.shape != needed {
        op.correct_list_shape(&list, needed);
        return Err(item.wrong_shape("that of the list's other items"));
    }
    if op.is_sole_use_of_loop_value(&list) {
        return op.alias_output(&list, list.shape).and(Ok(list.operand));
    }
    let output = op.output_like(0, &list, list.shape)?.operand;
    op.emit(COPY, &CopyWhole { input: list.operand, output }).and(Ok(output))
}
