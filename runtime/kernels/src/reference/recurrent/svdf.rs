//! SVDF: each filter remembers its last few responses, and each unit weighs those of a few filters.

use bytemuck::{Pod, Zeroable};

use super::{Activation, Weights};
use crate::{Input, Multiplier, OutputRange, Quantized, Stop};

/// The shape of a layer. Its state is batch, filter, memory, with the newest value last.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Svdf {
    /// The values in one input.
    pub inputs: u32,
    /// The values in one output.
    pub units: u32,
    /// The filters of each unit.
    pub rank: u32,
    /// The responses that each filter remembers.
    pub memory: u32,
}

/// The scales of an int8 layer.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Scales {
    /// The input's zero point.
    pub zero_point: i32,
    /// From a filter's sum to the state.
    pub to_state: Multiplier,
    /// From a unit's sum to the output.
    pub to_output: Multiplier,
    /// The output's range.
    pub output: OutputRange,
}

impl Svdf {
    /// The multiply-adds for one entry of the batch.
    pub(crate) fn work(&self) -> usize {
        let filters = (self.units * self.rank) as usize;
        filters.saturating_mul(self.inputs as usize + self.memory as usize)
    }

    /// For each entry of the batch: forgets the oldest responses, and yields its input, its state and its output.
    pub(crate) fn advance<'a, I, S: Copy, O>(
        &self,
        input: &'a [I],
        state: &'a mut [S],
        output: &'a mut [O],
    ) -> impl Iterator<Item = ((&'a [I], &'a mut [S]), &'a mut [O])> {
        state.copy_within(1.., 0);
        let states = state.chunks_exact_mut((self.units * self.rank * self.memory) as usize);
        input.chunks_exact(self.inputs as usize).zip(states).zip(output.chunks_exact_mut(self.units as usize))
    }

    /// On float32 values. `scratch` is as long as one input.
    pub fn float(
        &self,
        settings: (Activation, bool),
        constants: (Weights, Weights, Input<f32>),
        input: Input<f32>,
        written: [&mut [f32]; 2],
        scratch: &mut [i8],
    ) {
        self.float_until(settings, constants, input, written, scratch, &mut Stop::never());
    }

    /// [`float`](Self::float), which gives up once `stop` is due.
    pub fn float_until(
        &self,
        (activation, asymmetric): (Activation, bool),
        (features, times, bias): (Weights, Weights, Input<f32>),
        input: Input<f32>,
        [state, output]: [&mut [f32]; 2],
        scratch: &mut [i8],
        stop: &mut Stop,
    ) {
        let (rank, memory) = (self.rank as usize, self.memory as usize);
        for ((values, state), results) in self.advance(input, state, output) {
            let newest = state[memory - 1..].iter_mut().step_by(memory).map(|slot| {
                *slot = 0.0;
                slot
            });
            features.accumulate(values, asymmetric, scratch, newest);
            let response = |filter: usize| {
                (filter * memory..(filter + 1) * memory).fold(0.0, |sum, at| sum + times.at(at) * state[at])
            };
            for (unit, result) in results.iter_mut().enumerate() {
                let sum = (unit * rank..(unit + 1) * rank).fold(0.0, |sum, filter| sum + response(filter));
                *result = activation.apply(sum + bias.get(unit).map_or(0.0, |bias| bias.get()));
            }
            if stop.is_due_after(self.work()) {
                return;
            }
        }
    }

    /// On int8 values.
    pub fn int8(
        &self,
        scales: &Scales,
        constants: (Input<i8>, Input<i16>, Input<i32>),
        input: Input<i8>,
        state: &mut [i16],
        output: &mut [i8],
    ) {
        self.int8_until(scales, constants, input, state, output, &mut Stop::never());
    }

    /// [`int8`](Self::int8), which gives up once `stop` is due.
    pub fn int8_until(
        &self,
        scales: &Scales,
        (features, times, bias): (Input<i8>, Input<i16>, Input<i32>),
        input: Input<i8>,
        state: &mut [i16],
        output: &mut [i8],
        stop: &mut Stop,
    ) {
        let (memory, span) = (self.memory as usize, (self.rank * self.memory) as usize);
        for ((values, state), results) in self.advance(input, state, output) {
            for (remembered, weights) in state.chunks_exact_mut(memory).zip(features.chunks_exact(values.len())) {
                let sum = super::lstm::dot(values, scales.zero_point, weights);
                remembered[memory - 1] = i16::saturate(scales.to_state.apply(sum));
            }
            let units = state.chunks_exact(span).zip(times.chunks_exact(span));
            for (unit, (result, (remembered, weights))) in results.iter_mut().zip(units).enumerate() {
                let products =
                    remembered.iter().zip(weights).map(|(&value, weight)| i32::from(value) * i32::from(weight.get()));
                let sum = products.fold(bias.get(unit).map_or(0, |bias| bias.get()), i32::wrapping_add);
                *result = scales.output.store(scales.to_output.apply(sum));
            }
            if stop.is_due_after(self.work()) {
                return;
            }
        }
    }
}
