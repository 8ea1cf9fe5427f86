use bytemuck::cast_slice_mut;
use edgerun_kernels::fast::Workers;
use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::recurrent::lstm::{Gate, Lstm, lstm};
use edgerun_kernels::reference::recurrent::svdf::{Scales, Svdf};
use edgerun_kernels::reference::recurrent::{Activation, Sequences, Weights};
use edgerun_kernels::{Cpu, OneThread, OutputRange, fast, input};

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

fn svdf_shape(draw: &mut Draw) -> (Svdf, [usize; 4]) {
    let inputs = draw.one_of(&CHANNELS) + draw.one_of(&[0, 0, 0, 1000]);
    let units = draw.one_of(&CHANNELS);
    let shape = Svdf { inputs, units, rank: draw.0.u32(1..4), memory: draw.one_of(&[1, 2, 7, 16, 33]) };
    (shape, [inputs, units, units * shape.rank, shape.memory].map(|size| size as usize))
}

#[test]
fn the_int8_svdf_matches() {
    for seed in 0..100 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let (shape, [inputs, units, filters, memory]) = svdf_shape(draw);
        let scales = Scales {
            zero_point: draw.0.i32(-128..128),
            to_state: draw.multiplier(0.1),
            to_output: draw.multiplier(1e-7),
            output: draw.range::<i8>(),
        };
        let features = draw.values::<i8>(filters * inputs);
        let times = draw.values::<i16>(filters * memory);
        let bias = draw.bias(units, false);
        let constants = (input(&features), input(&times), input(&bias));
        let values = draw.values::<i8>(2 * inputs);
        let state = draw.values::<i16>(2 * filters * memory);
        assert_same(
            shape,
            2 * units,
            |output| shape.int8(&scales, constants, input(&values), &mut state.clone(), output),
            |workers, output| {
                let (state, output) = (&mut state.clone(), cast_slice_mut(output));
                fast::recurrent::int8_svdf(workers, (&shape, &scales), constants, input(&values), state, output);
            },
        );
    }
}

#[test]
fn the_float_svdf_differs_only_by_rounding() {
    for seed in 0..100 {
        let draw = &mut Draw(fastrand::Rng::with_seed(seed));
        let (shape, [inputs, units, filters, memory]) = svdf_shape(draw);
        // Small whole numbers have exact sums in any order, and quantize to themselves beside the range's ends.
        let mut whole = |count: usize| Vec::from_iter((0..count).map(|_| draw.0.i8(-3..4)));
        let real = |numbers: &[i8]| Vec::from_iter(numbers.iter().map(|&number| f32::from(number)));
        let stored = [whole(filters * inputs), whole(filters * memory)];
        let floats = stored.each_ref().map(|stored| real(stored));
        let [features, times] = [0, 1].map(|side| match seed % 2 {
            0 => Weights::Float(input(&floats[side])),
            _ => Weights::Quantized(input(&stored[side]), 0.5),
        });
        let [bias, mut values, state] = [units, 2 * inputs, 2 * filters * memory].map(|count| real(&whole(count)));
        values.iter_mut().step_by(inputs).for_each(|value| *value = 127.0);
        let constants = (features, times, input(&bias));
        let activation = Activation { is_tanh: 0, bounds: Bounds::NONE };
        let scratch = &mut vec![0; inputs];

        let mut expected = [state.clone(), vec![0.0; 2 * units]];
        shape.float(
            (activation, false),
            constants,
            input(&values),
            expected.each_mut().map(Vec::as_mut_slice),
            scratch,
        );
        for cpu in Cpu::available() {
            let mut found = [state.clone(), vec![0.0; 2 * units]];
            let written = found.each_mut().map(Vec::as_mut_slice);
            let workers = Workers { cpu, threads: &OneThread };
            fast::recurrent::float_svdf(
                workers,
                (&shape, activation, false),
                constants,
                input(&values),
                written,
                scratch,
            );
            assert_eq!(found, expected, "{shape:?}");
        }
    }
}
