//! UNIDIRECTIONAL_SEQUENCE_LSTM with int8 values and an int16 cell.

use bytemuck::{Pod, Zeroable};

use super::Sequences;
use crate::fixed_point::round_shift;
use crate::reference::transcendental::Fixed;
use crate::{Input, Multiplier, OutputRange, Quantized, Stop};

type Short = Fixed<15>;

/// The shape and the scales of a layer. Gates come in the order input, forget, cell, output.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Lstm {
    /// Its shape.
    pub shape: Sequences,
    /// For each gate, from the sums over the input and the hidden state, and from the peephole's product, to 12
    /// fraction bits.
    pub gate_multipliers: [[Multiplier; 3]; 4],
    /// The zero points of the input and of the hidden state.
    pub zero_points: [i32; 2],
    /// The integer bits of the cell state, 0 to 6.
    pub cell_bits: u32,
    /// The largest magnitude of the cell state, or 32,768 for no clipping.
    pub cell_limit: i32,
    /// From 30 fraction bits to the hidden state's scale.
    pub hidden_multiplier: Multiplier,
    /// The range of the new hidden state.
    pub hidden: OutputRange,
}

/// The constants of one gate. An input gate without weights is coupled to the forget gate.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    /// A row for each cell, to multiply the input.
    pub input_weights: Input<'a, i8>,
    /// A row for each cell, to multiply the hidden state.
    pub hidden_weights: Input<'a, i8>,
    /// A value for each cell to multiply its state, or none.
    pub peephole: Input<'a, i16>,
    /// A value for each cell.
    pub bias: Input<'a, i32>,
}

pub(crate) fn sigmoid(value: i32) -> i32 {
    let positive = Short::one_over_one_plus(Short::exp_of_negative(-value.abs(), 3));
    match value {
        0 => 1 << 14,
        1.. => positive,
        _ => Short::ONE - positive,
    }
}

pub(crate) fn tanh(value: i32, integer_bits: u32) -> i32 {
    let twice = Short::two_over_one_plus(Short::exp_of_negative(-value.abs(), integer_bits + 1));
    value.signum() * Short::saturate(4 * i64::from(twice - (1 << 13)))
}

pub(super) fn dot(values: Input<i8>, zero_point: i32, weights: Input<i8>) -> i32 {
    values.iter().zip(weights).fold(0, |sum, (value, weight)| {
        sum.wrapping_add((i32::from(value.get()) - zero_point) * i32::from(weight.get()))
    })
}

/// Runs the sequences in `input`, continuing from the hidden and the cell `state`.
pub fn lstm(layer: &Lstm, gates: &[Gate; 4], input: Input<i8>, state: (&mut [i8], &mut [i16]), output: &mut [i8]) {
    lstm_until(layer, gates, input, state, output, &mut Stop::never());
}

/// [`lstm`], which gives up once `stop` is due.
pub fn lstm_until(
    layer: &Lstm,
    gates: &[Gate; 4],
    input: Input<i8>,
    state: (&mut [i8], &mut [i16]),
    output: &mut [i8],
    stop: &mut Stop,
) {
    let is_coupled = gates[0].input_weights.is_empty();
    layer.shape.run(input, state, output, stop, |values, hidden, cell, results| {
        for (index, (result, cell)) in results.iter_mut().zip(cell).enumerate() {
            let gate = |number: usize, cell: i16| {
                let gate = &gates[number];
                layer.gate_sum(number, gate, index, [values, crate::input(hidden)], cell, gate.bias[index].get())
            };
            *cell = layer.next_cell(*cell, (!is_coupled).then(|| gate(0, *cell)), gate(1, *cell), gate(2, *cell));
            *result = layer.reveal(*cell, gate(3, *cell));
        }
    });
}

impl Lstm {
    /// What gate `number` sums up for the cell at `index`, before its activation.
    #[inline(always)]
    pub(super) fn gate_sum(
        &self,
        number: usize,
        gate: &Gate,
        index: usize,
        [values, hidden]: [Input<i8>; 2],
        cell: i16,
        bias: i32,
    ) -> i32 {
        let [from_input, from_hidden, from_cell] = self.gate_multipliers[number];
        let sum = dot(values, self.zero_points[0], &gate.input_weights[index * values.len()..]);
        let recurrent = dot(hidden, self.zero_points[1], &gate.hidden_weights[index * hidden.len()..]);
        let peephole = gate.peephole.get(index).map_or(0, |weight| i32::from(weight.get()) * i32::from(cell));
        let terms = [from_input.apply(sum.wrapping_add(bias)), from_hidden.apply(recurrent), from_cell.apply(peephole)];
        terms.into_iter().fold(0, |sum, term| Short::saturate(i64::from(sum) + i64::from(term)))
    }

    /// The next state of a cell, from the sums of the input, forget and cell gates. A coupled input gate has none.
    #[inline(always)]
    pub(super) fn next_cell(&self, cell: i16, input_sum: Option<i32>, forget_sum: i32, cell_sum: i32) -> i16 {
        let keep = sigmoid(forget_sum);
        let admit = input_sum.map_or(Short::ONE - keep, sigmoid);
        self.mix_cell(cell, keep, admit, tanh(cell_sum, 3))
    }

    /// The next state of a cell, from its gates after their activations.
    #[inline(always)]
    pub(crate) fn mix_cell(&self, cell: i16, keep: i32, admit: i32, candidate: i32) -> i16 {
        let kept = round_shift(keep * i32::from(cell), 15);
        let admitted = round_shift(admit * candidate, 15 + self.cell_bits);
        i16::saturate((kept + admitted).max(-self.cell_limit).min(self.cell_limit))
    }

    /// What the output gate, whose sum is `output_sum`, shows of a cell.
    #[inline(always)]
    pub(super) fn reveal(&self, cell: i16, output_sum: i32) -> i8 {
        let revealed = sigmoid(output_sum) * tanh(cell.into(), self.cell_bits);
        self.hidden.store(self.hidden_multiplier.apply(revealed))
    }
}
