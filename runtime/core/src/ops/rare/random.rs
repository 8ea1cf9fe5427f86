//! RANDOM_UNIFORM, RANDOM_STANDARD_NORMAL and MULTINOMIAL, with TensorFlow's numbers for the same seeds.
//!
//! The generator is Philox 4x32 with 10 rounds, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
//! Its counter is state. Where a model gives no seeds LiteRT asks the system for some, and here they follow from the
//! operator's position, so that a run can be repeated.

use edgerun_kernels::Unaligned;

use super::{float_input, positive};
use crate::ops::prelude::*;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Seeds {
    key: Unaligned<u64>,
    /// The upper half of the counter.
    stream: Unaligned<u64>,
}

impl Seeds {
    fn of(op: &Lowering) -> Result<Self> {
        let options::Random { seed, seed2, .. } = op.options()?;
        // LiteRT keeps 32 bits of each.
        let [seed, seed2] = [seed, seed2].map(|seed| i64::from(seed as i32).cast_unsigned());
        let position = u64::from(op.step().subgraph) << 32 | u64::from(op.step().operator);
        Ok(bytemuck::cast(if (seed, seed2) == (0, 0) { [1, position] } else { [seed, seed2] }))
    }

    /// The four numbers at `counter`.
    fn block(self, counter: u64) -> [u32; 4] {
        const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
        const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
        let mut key: [u32; 2] = bytemuck::cast(self.key);
        let mut words: [u32; 4] = bytemuck::cast([counter, self.stream.get()]);
        for _ in 0..10 {
            let first = MULTIPLIERS[0] * u64::from(words[0]);
            let second = MULTIPLIERS[1] * u64::from(words[2]);
            words = [
                (second >> 32) as u32 ^ words[1] ^ key[0],
                second as u32,
                (first >> 32) as u32 ^ words[3] ^ key[1],
                first as u32,
            ];
            key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
        }
        words
    }
}

/// A number from 0 up to 1, with the low 23 of `bits` as its fraction.
fn fraction(bits: u32) -> f32 {
    f32::from_bits(1f32.to_bits() | bits & ((1 << 23) - 1)) - 1.0
}

/// Two normal numbers from two uniform ones, after Box and Muller.
fn normal_pair(first: u32, second: u32) -> [f32; 2] {
    let radius = libm::sqrtf(-2.0 * libm::logf(fraction(first).max(1e-7)));
    let (sine, cosine) = libm::sincosf((2.0 * core::f64::consts::PI * f64::from(fraction(second))) as f32);
    [sine * radius, cosine * radius]
}

operation! {
    struct Draw {
        writes { counter: Operand, output: Operand }
        parameters { seeds: Seeds }
    }
}

pub(super) const UNIFORM: Implementation =
    Implementation::new(lower_draw, &[Kernel::new("random", |call| run_draw(call, |bits| bits.map(fraction)))]);

pub(super) const STANDARD_NORMAL: Implementation = Implementation::new(
    lower_draw,
    &[Kernel::new("random", |call| {
        run_draw(call, |[a, b, c, d]| bytemuck::cast([normal_pair(a, b), normal_pair(c, d)]))
    })],
);

fn lower_draw(op: &mut Lowering) -> Result<()> {
    op.never_fold();
    let shape = Shape::from_signed(op.ints(0)?.iter().copied())?;
    let output = op.output(0, shape)?.of_type(TensorType::Float32)?.operand;
    let counter = op.private_state(size_of::<u64>() as u64)?;
    op.emit(REFERENCE, &Draw { counter, output, seeds: Seeds::of(op)? })
}

fn run_draw(call: Call, convert: fn([u32; 4]) -> [f32; 4]) -> Outcome {
    let Draw { counter, output, seeds } = call.operation();
    let (_, [counter, output]) = call.open([counter, output]);
    let counter = &mut typed::<u64>(counter)[0];
    for results in typed::<f32>(output).chunks_mut(4) {
        results.copy_from_slice(&convert(seeds.block(*counter))[..results.len()]);
        *counter = counter.wrapping_add(1);
    }
    DONE
}

pub(super) const MULTINOMIAL: Implementation = Implementation::new(lower_choose, &[Kernel::new("random", run_choose)]);

operation! {
    /// Draws `samples` classes for each row of logits.
    struct Choose {
        reads { logits: Operand }
        writes { counter: Operand, output: Operand, running_sums: Operand }
        parameters { seeds: Seeds, samples: u32, width: u32 }
    }
}

fn lower_choose(op: &mut Lowering) -> Result<()> {
    op.never_fold();
    let logits = float_input(op, 0)?;
    let [rows, classes] = logits.dimensions()?;
    let samples = positive("number of samples", op.int(1)?)?;
    let output = op.output(0, Shape::new([rows, samples])?)?.indices()?;
    let choose = Choose {
        logits: logits.operand,
        counter: op.private_state(size_of::<u64>() as u64)?,
        output: output.operand,
        running_sums: op.scratch(u64::from(classes) * size_of::<f64>() as u64)?,
        seeds: Seeds::of(op)?,
        samples,
        width: output.width(),
    };
    op.emit(REFERENCE, &choose)
}

fn run_choose(call: Call) -> Outcome {
    let Choose { logits, counter, output, running_sums, seeds, samples, width } = call.operation();
    let (reads, [counter, output, running_sums]) = call.open([counter, output, running_sums]);
    let counter = &mut typed::<u64>(counter)[0];
    let running_sums = typed::<f64>(running_sums);
    let rows = reads.get::<f32>(logits).chunks_exact(running_sums.len());
    // TensorFlow sets this many blocks aside for an invocation, though it uses one for two samples.
    let reserved = rows.len() as u64 * u64::from(samples.next_multiple_of(4)) * 512;
    let first = core::mem::replace(counter, counter.wrapping_add(reserved));
    let mut draws = (0..).flat_map(|block| bytemuck::cast::<_, [[u32; 2]; 2]>(seeds.block(first.wrapping_add(block))));
    for (logits, results) in rows.zip(output.chunks_exact_mut((samples * width) as usize)) {
        let logits = logits.iter().map(|logit| f64::from(logit.get()));
        let largest = logits.clone().filter(|logit| logit.is_finite()).fold(f64::MIN, f64::max);
        let mut total = 0.0;
        for (sum, logit) in running_sums.iter_mut().zip(logits) {
            total += if logit.is_finite() { libm::exp(logit - largest) } else { 0.0 };
            *sum = total;
        }
        for (result, [high, low]) in results.chunks_exact_mut(width as usize).zip(&mut draws) {
            let fraction =
                f64::from_bits(1f64.to_bits() | u64::from(high & ((1 << 20) - 1)) << 32 | u64::from(low)) - 1.0;
            let class = running_sums.partition_point(|&sum| sum <= fraction * total) as u64;
            result.copy_from_slice(&class.to_le_bytes()[..result.len()]);
        }
    }
    DONE
}
