//! The LSTM with int8 values and an int16 cell.

use edgerun_kernels::Multiplier;
use edgerun_kernels::reference::recurrent::full_lstm::{self, FullLstm, Normalization};
use edgerun_kernels::reference::recurrent::lstm;
use edgerun_model::TensorType::{Int8, Int16, Int32};

use super::{GATES, Layer, Layout, PROJECTION, PROJECTION_BIAS, Types, input_at};
use crate::graph::Kernels;
use crate::ops::power_of_two;
use crate::ops::prelude::*;
use crate::ops::recurrent::{TANH, output_for, weight_scale};
use crate::plan::Reads;

pub(in crate::ops) const INT8: Implementation = Implementation::new(
    lower,
    &[
        Kernel::new("lstm", run_plain),
        Kernel::new("lstm", run_full),
        #[cfg(tuned_host)]
        Kernel::new("simd lstm", run_fast),
    ],
);

/// The position of the kernel for a layer with a projection or with layer normalization.
const FULL: u8 = 1;
/// The kernels of any other layer.
const PLAIN: Kernels = Kernels { reference: REFERENCE, fast: if cfg!(tuned_host) { Some(2) } else { None } };

/// The scale of a gate's sum, unless it is normalized.
const GATE_SCALE: f32 = 1.0 / 4096.0;

operation! {
    struct Plain {
        reads {
            /// The operator's inputs before the projection, each in its position.
            inputs: [Operand; PROJECTION],
        }
        writes { hidden: Operand, cell: Operand, output: Operand }
        parameters { layer: lstm::Lstm }
    }
}

operation! {
    struct Full {
        reads { inputs: [Operand; 24] }
        writes { hidden: Operand, cell: Operand, output: Operand, scratch: Operand }
        parameters { layer: FullLstm }
    }
}

/// Unlike other operators, the LSTM works out its factors in float32.
fn multiplier(real: f32) -> Result<Multiplier> {
    Multiplier::saturating(real.into()).ok_or(BAD_FACTOR)
}

/// The quantization of an inner value: the sum of a gate, or at position 4 the output before its projection.
fn intermediate(op: &Lowering, position: usize, like: &Value) -> Result<Affine> {
    let missing = Problem::Missing { side: "intermediate", position: position as u32 };
    let tensor = op.operator.intermediates.get(position).ok_or(missing)?;
    Value { tensor, quantization: op.subgraph().tensor(tensor)?.quantization, ..*like }.affine()
}

fn lower(op: &mut Lowering) -> Result<()> {
    let layout = Layout::of(op)?;
    let input = op.input(0)?;
    let types = Types { weights: Int8, peephole: Int16, bias: Int32, cell: Int16 };
    let Layer { shape, hidden, cell, reads, gate_scales, projection_scale } = Layer::lower(op, &input, &layout, types)?;
    let output = output_for(op, 0, &input, shape.outputs)?;
    ensure(layout.activation == TANH, Problem::Option { name: "LSTM activation", value: layout.activation.into() })?;
    let sources = [input.affine()?, hidden.affine()?];
    let cell_scale = cell.affine()?.scale;
    let exponent = power_of_two(cell_scale).filter(|exponent| (-15..=-9).contains(exponent));
    let exponent = exponent.ok_or(cell.fault("must have a power of two from 2^-15 to 2^-9 as its scale"))?;

    let mut gate_multipliers = [[Multiplier::zeroed(); 3]; 4];
    let mut normalizations = [Normalization::zeroed(); 4];
    let source_scales = [sources[0].scale, sources[1].scale, libm::ldexpf(1.0, exponent)];
    for (number, gate) in GATES.iter().enumerate() {
        let mut sum_scale = GATE_SCALE;
        if reads[gate.norm] != Operand::EMPTY {
            let scale = weight_scale(Some(op.input(gate.norm)?))?;
            let least_variance = ((10000.0 * scale) as i32).max(1);
            normalizations[number] = Normalization { multiplier: multiplier(scale / GATE_SCALE)?, least_variance };
            sum_scale = intermediate(op, number, &cell)?.scale;
        }
        for part in 0..3 {
            gate_multipliers[number][part] = multiplier(gate_scales[number][part] * source_scales[part] / sum_scale)?;
        }
    }
    let mut revealed = intermediate(op, 4, &hidden)?;
    // Before a projection, LiteRT stores this value around the opposite of its zero point. That decides where it saturates.
    if reads[PROJECTION] != Operand::EMPTY {
        revealed.zero_point = -revealed.zero_point;
    }
    let plain = lstm::Lstm {
        shape,
        gate_multipliers,
        zero_points: sources.map(|source| source.zero_point),
        cell_bits: (15 + exponent) as u32,
        cell_limit: Some((layout.cell_clip / cell_scale).min(32767.0) as i32)
            .filter(|&limit| limit > 0)
            .unwrap_or(32768),
        hidden_multiplier: multiplier(1.0 / (1 << 30) as f32 / revealed.scale)?,
        hidden: OutputRange::full::<i8>(revealed.zero_point),
    };
    let [hidden, cell] = [hidden.operand, cell.operand];
    let is_normalized = GATES.iter().any(|gate| reads[gate.norm] != Operand::EMPTY);
    if reads[PROJECTION] == Operand::EMPTY && !is_normalized {
        let inputs = core::array::from_fn(|position| reads[position]);
        return op.emit(PLAIN, &Plain { inputs, hidden, cell, output: output.operand, layer: plain });
    }

    // LiteRT clips the stored values, so the limit is around 0 and not around the zero point.
    let limit = (layout.projection_clip / output.affine()?.scale).min(127.0) as i32;
    let zero_point = sources[1].zero_point;
    let layer = FullLstm {
        plain,
        normalizations,
        projection_multiplier: multiplier(projection_scale * revealed.scale / sources[1].scale)?,
        projected: if limit > 0 {
            OutputRange { zero_point, min: -limit, max: limit }
        } else {
            OutputRange::full::<i8>(zero_point)
        },
    };
    let scratch = op.scratch(layer.scratch_length() * size_of::<i16>() as u64)?;
    op.emit(FULL, &Full { inputs: reads, hidden, cell, output: output.operand, scratch, layer })
}

fn gates<'a, const N: usize>(reads: &Reads<'a, N>, inputs: &[Operand]) -> [lstm::Gate<'a>; 4] {
    GATES.map(|gate| lstm::Gate {
        input_weights: reads.get(inputs[gate.input_weights]),
        hidden_weights: reads.get(inputs[gate.hidden_weights]),
        peephole: reads.get(input_at(inputs, gate.peephole)),
        bias: reads.get(inputs[gate.bias]),
    })
}

fn run_plain(call: Call) -> Outcome {
    let Plain { inputs, hidden, cell, output, layer } = call.operation();
    let mut stop = call.stop();
    let (reads, [hidden, cell, output]) = call.open([hidden, cell, output]);
    let state = (typed(hidden), typed(cell));
    lstm::lstm_until(&layer, &gates(&reads, &inputs), reads.get(inputs[0]), state, typed(output), &mut stop);
    DONE
}

#[cfg(tuned_host)]
fn run_fast(call: Call) -> Outcome {
    let Plain { inputs, hidden, cell, output, layer } = call.operation();
    let workers = call.workers();
    let (reads, [hidden, cell, output]) = call.open([hidden, cell, output]);
    let state = (typed(hidden), typed(cell));
    fast::recurrent::int8_lstm(workers, (&layer, &gates(&reads, &inputs)), reads.get(inputs[0]), state, typed(output));
    DONE
}

fn run_full(call: Call) -> Outcome {
    let Full { inputs, hidden, cell, output, scratch, layer } = call.operation();
    let mut stop = call.stop();
    let (reads, [hidden, cell, output, scratch]) = call.open([hidden, cell, output, scratch]);
    let constants = full_lstm::Constants {
        gates: gates(&reads, &inputs),
        coefficients: GATES.map(|gate| reads.get(inputs[gate.norm])),
        projection: reads.get(inputs[PROJECTION]),
        projection_bias: reads.get(inputs[PROJECTION_BIAS]),
    };
    layer.run(&constants, reads.get(inputs[0]), (typed(hidden), typed(cell)), typed(output), typed(scratch), &mut stop);
    DONE
}
