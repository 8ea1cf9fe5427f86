//! BIDIRECTIONAL_SEQUENCE_LSTM and BIDIRECTIONAL_SEQUENCE_RNN: two layers, of which one sees the sequence reversed.

use edgerun_kernels::Walk;

use super::{Direction, lstm, output_for, rnn};
use crate::ops::movement::{COPY, StridedCopy};
use crate::ops::prelude::*;

const COPY_STEPS: u8 = 1;

pub(in crate::ops) const LSTM: Implementation = Implementation::new(lower_lstm, &[lstm::FLOAT_KERNEL, COPY]);
pub(in crate::ops) const RNN: Implementation = Implementation::new(lower_rnn, &[rnn::KERNEL, COPY]);

fn lower_lstm(op: &mut Lowering) -> Result<()> {
    let options: options::BidirectionalSequenceLstm = op.options()?;
    let inputs = inputs_of(op, 39)?;
    let layout = |shift, hidden_state| lstm::Layout {
        shift,
        hidden_state,
        has_normalization: false,
        activation: options.activation,
        cell_clip: options.cell_clip,
        projection_clip: options.projection_clip,
        time_major: options.time_major,
        asymmetric_inputs: options.asymmetric_inputs,
    };
    let forward = lstm::float_layer(op, &inputs[0], &layout(0, 35))?;
    let backward = lstm::float_layer(op, &inputs[1], &layout(17, 37))?;
    emit_both(op, [&forward, &backward], inputs, options.time_major, options.merge_outputs)
}

fn lower_rnn(op: &mut Lowering) -> Result<()> {
    let options::BidirectionalSequenceRnn { time_major, activation, merge_outputs, asymmetric_inputs, .. } =
        op.options()?;
    let inputs = inputs_of(op, 9)?;
    let settings = rnn::Settings { activation, time_major, asymmetric_inputs };
    let forward = rnn::Layer::lower(op, &inputs[0], 1, &settings)?;
    let backward = rnn::Layer::lower(op, &inputs[1], 5, &settings)?;
    emit_both(op, [&forward, &backward], inputs, time_major, merge_outputs)
}

/// What each direction reads. The backward one takes the input at `auxiliary` if there is one, as in a stack of layers.
fn inputs_of<'a>(op: &mut Lowering<'_, '_, 'a>, auxiliary: usize) -> Result<[Value<'a>; 2]> {
    let is_present = |op: &Lowering, position| op.operator.input(position).is_some() && !op.is_empty(position);
    let has_weights = (auxiliary + 1..op.operator.inputs.len()).any(|position| is_present(op, position));
    ensure(!has_weights, Problem::Unsupported("a bidirectional layer with weights for an auxiliary input"))?;
    let forward = op.input(0)?;
    let backward = if is_present(op, auxiliary) { op.input(auxiliary)? } else { forward };
    ensure(
        forward.dimensions::<3>()?[..2] == backward.dimensions::<3>()?[..2],
        backward.wrong_shape("the input's steps"),
    )?;
    Ok([forward, backward])
}

fn emit_both(
    op: &mut Lowering,
    layers: [&dyn Direction; 2],
    inputs: [Value; 2],
    time_major: bool,
    merges: bool,
) -> Result<()> {
    let [outer, inner, depth] = inputs[1].dimensions()?;
    // Copies rows of `length` floats to rows of `stride`, from column `start` on.
    let copy = |op: &mut Lowering, [input, output]: [Operand; 2], reverses: bool, [length, stride, start]: [u32; 3]| {
        let mut axes = [(outer, [inner * length, inner * stride]), (inner, [length, stride]), (length, [1, 1])]
            .map(|(size, strides)| (size, strides.map(u32::cast_signed)));
        let (steps, [step_stride, _]) = &mut axes[usize::from(!time_major)];
        let first = if reverses { (*steps - 1) * step_stride.cast_unsigned() } else { 0 };
        *step_stride *= if reverses { -1 } else { 1 };
        let walk = Walk::new([first, start], axes.into_iter());
        op.emit(COPY_STEPS, &StridedCopy { input, output, walk, width: size_of::<f32>() as u32 })
    };
    let reversed = op.scratch(inputs[1].operand.length().into())?;
    copy(op, [inputs[1].operand, reversed], true, [depth, depth, 0])?;

    let widths = layers.map(Direction::outputs);
    let merged = merges.then(|| output_for(op, 0, &inputs[0], widths[0] + widths[1])).transpose()?;
    for (direction, input) in [inputs[0].operand, reversed].into_iter().enumerate() {
        let is_backward = direction == 1;
        let output = merged.map_or_else(|| output_for(op, direction, &inputs[0], widths[direction]), Ok)?;
        let results = op.scratch(u64::from(outer * inner) * u64::from(widths[direction]) * size_of::<f32>() as u64)?;
        layers[direction].emit(op, input, results)?;
        let start = if merges && is_backward { widths[0] } else { 0 };
        copy(op, [results, output.operand], is_backward, [widths[direction], output.depth()?, start])?;
    }
    Ok(())
}
