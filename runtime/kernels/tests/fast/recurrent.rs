use bytemuck::cast_slice_mut;
use edgerun_kernels::reference::recurrent::Sequences;
use edgerun_kernels::reference::recurrent::lstm::{Gate, Lstm, lstm};
use edgerun_kernels::{OutputRange, fast, input};

use crate::draw::{CHANNELS, Draw, assert_same};

#[test]
fn the_int8_lstm_matches() {
    for seed in 0..120 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let [inputs, cells] = [(); 2].map(|()| draw.one_of(&CHANNELS));
        let shape = Sequences { batches: 2, steps: 3, inputs, cells, outputs: cells, time_major: draw.0.u32(..2) };
        let usual = draw.one_of(&[0.01, 0.2, 1e6]);
        let layer = Lstm {
            shape,
            gate_multipliers: [(); 4].map(|()| [usual, usual, 1e-5].map(|usual| draw.multiplier(usual))),
            zero_points: [(); 2].map(|()| draw.0.i32(-128..128)),
            cell_bits: draw.0.u32(..=6),
            cell_limit: draw.one_of(&[32768, 900]),
            hidden_multiplier: draw.multiplier(1e-7),
            hidden: OutputRange::full::<i8>(draw.0.i32(-128..128)),
        };
        let [inputs, cells] = [inputs as usize, cells as usize];
        let peepholes = draw.one_of(&[0, cells]);
        let mut constants = [(); 4].map(|()| {
            let bias = Vec::from_iter((0..cells).map(|_| draw.0.i32(-9000..9000)));
            (draw.values::<i8>(cells * inputs), draw.values::<i8>(cells * cells), draw.values::<i16>(peepholes), bias)
        });
        if draw.0.bool() {
            constants[0] = Default::default();
        }
        let gates = constants.each_ref().map(|(from_input, from_hidden, peephole, bias)| Gate {
            input_weights: input(from_input),
            hidden_weights: input(from_hidden),
            peephole: input(peephole),
            bias: input(bias),
        });
        let values = draw.values::<i8>(6 * inputs);
        let hidden = draw.values::<i8>(2 * cells);
        let cell = draw.values::<i16>(2 * cells);
        assert_same(
            layer,
            6 * cells,
            |output| lstm(&layer, &gates, input(&values), (&mut hidden.clone(), &mut cell.clone()), output),
            |workers, output| {
                let state = (&mut hidden.clone()[..], &mut cell.clone()[..]);
                fast::recurrent::int8_lstm(workers, (&layer, &gates), input(&values), state, cast_slice_mut(output));
            },
        );
    }
}
