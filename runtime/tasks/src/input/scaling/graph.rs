//! What the first operators of a model show about the range of its pixels.

use edgerun_model::{Builtin, OpCode, Operator, TensorType};

use super::{Range, USUAL_RANGES};
use crate::graph::{Graph, quantized_range, values_of};

/// How many operators are followed from the input.
const MAX_DEPTH: usize = 16;
/// Those that move pixels or change their type, but keep their values.
const KEEPING_VALUES: [Builtin; 13] = [
    Builtin::QUANTIZE,
    Builtin::DEQUANTIZE,
    Builtin::CAST,
    Builtin::RESHAPE,
    Builtin::SQUEEZE,
    Builtin::EXPAND_DIMS,
    Builtin::TRANSPOSE,
    Builtin::PAD,
    Builtin::MIRROR_PAD,
    Builtin::STRIDED_SLICE,
    Builtin::REVERSE_V2,
    Builtin::RESIZE_BILINEAR,
    Builtin::RESIZE_NEAREST_NEIGHBOR,
];
/// A quantized range is that of the photos with which the model was calibrated. Rounding can take it a little past the
/// true one, and it falls short if none of them had pure black or white.
const MAX_OVERSHOOT: f32 = 0.02;
const MIN_COVERAGE: f32 = 0.6;

/// The start of a graph, up to its first operator that does more than scale and shift.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::input) struct Opening {
    /// The input values that fit the first quantized tensor.
    pub(super) quantized: Option<[f32; 2]>,
    /// Whether that tensor has 16 bits, and so has as much room below zero as above, whatever its values.
    is_symmetric: bool,
    rescaling: Option<Affine>,
}

/// `gain * value + offset`.
#[derive(Clone, Copy, Debug)]
struct Affine {
    gain: f32,
    offset: f32,
}

impl Affine {
    const IDENTITY: Self = Self { gain: 1.0, offset: 0.0 };

    /// The value that becomes `result`.
    fn source_of(self, result: f32) -> f32 {
        (result - self.offset) / self.gain
    }

    /// This, followed by `operator` on its result `tensor`, if that is arithmetic with a constant for each channel.
    fn then(self, operator: &Operator, tensor: u32, graph: &Graph) -> Option<Self> {
        let is_left = operator.input(0) == Some(tensor);
        let constant = graph.constant(operator.input(usize::from(is_left))?)?;
        let values = Some(values_of(&constant)).filter(|values| (1..=3).contains(&values.len()))?;
        // Channels differ too little for the range to depend on it.
        let value = values.iter().sum::<f32>() / values.len() as f32;
        let Self { gain, offset } = self;
        let next = match operator.code {
            OpCode::Builtin(Builtin::MUL) => Self { gain: gain * value, offset: offset * value },
            OpCode::Builtin(Builtin::DIV) if is_left => Self { gain: gain / value, offset: offset / value },
            OpCode::Builtin(Builtin::ADD) => Self { gain, offset: offset + value },
            OpCode::Builtin(Builtin::SUB) if is_left => Self { gain, offset: offset - value },
            OpCode::Builtin(Builtin::SUB) => Self { gain: -gain, offset: value - offset },
            _ => return None,
        };
        (next.gain.is_normal() && next.offset.is_finite()).then_some(next)
    }

    /// The range for which this is a normalization: networks want values of about 1, or of about 100, around or above 0.
    fn expected_range(self) -> Option<Range> {
        let gain = self.gain.abs();
        let neutral = self.source_of(0.0);
        let is_near = |value: f32, target: f32| (value - target).abs() <= 0.02 * target.abs().max(1.0);
        let divides_bytes = is_near(neutral, 0.0) && (is_near(1.0 / gain, 255.0) || is_near(1.0 / gain, 127.5));
        // A batch normalization of dark photos has a low mean.
        let least_mean = if gain < 0.1 { 2.0 } else { 20.0 };
        if divides_bytes || (least_mean..=256.0).contains(&neutral) && gain > 0.002 {
            Some(Range::BYTES)
        } else if gain > 0.9 && (0.1..=0.9).contains(&neutral) || is_near(gain, 255.0) && is_near(neutral, 0.0) {
            Some(Range::UNIT)
        } else if is_near(neutral, -1.0) && (is_near(gain, 0.5) || is_near(gain, 127.5)) {
            Some(Range::SIGNED_UNIT)
        } else {
            None
        }
    }
}

impl Opening {
    /// That of the input at `position`.
    pub(super) fn of(graph: &Graph, position: usize) -> Self {
        let mut opening = Self::default();
        let mut next = graph.0.inputs.get(position);
        for _ in 0..MAX_DEPTH {
            let Some(tensor) = next else { break };
            opening.note_quantization(graph, tensor);
            let reads_values = |operator: &Operator| {
                operator.code != OpCode::Builtin(Builtin::SHAPE)
                    && [operator.input(0), operator.input(1)].contains(&Some(tensor))
            };
            let Some(reader) = graph.operators().find(reads_values) else { break };
            if !matches!(reader.code, OpCode::Builtin(code) if KEEPING_VALUES.contains(&code)) {
                let so_far = opening.rescaling.unwrap_or(Affine::IDENTITY);
                let Some(rescaling) = so_far.then(&reader, tensor, graph) else { break };
                opening.rescaling = Some(rescaling);
            }
            next = reader.outputs.get(0);
        }
        opening
    }

    fn note_quantization(&mut self, graph: &Graph, tensor: u32) {
        let Some(tensor) = graph.tensor(tensor).filter(|_| self.quantized.is_none()) else { return };
        let rescaling = self.rescaling.unwrap_or(Affine::IDENTITY);
        self.is_symmetric = tensor.element == TensorType::Int16;
        self.quantized = quantized_range(&tensor).map(|range| {
            let [a, b] = range.map(|end| rescaling.source_of(end));
            [a.min(b), a.max(b)]
        });
    }

    /// The usual range that the model was quantized for, if just one explains it.
    pub(super) fn quantized_range(&self, channels: usize) -> Option<Range> {
        let [least, greatest] = self.quantized?;
        let coverage = |range: &Range| {
            let [mut black, white] = range.ends();
            if self.is_symmetric {
                black = -white;
            }
            let slack = MAX_OVERSHOOT * (white - black);
            let is_within = least >= black - slack && greatest <= white + slack;
            is_within.then_some((greatest - least) / (white - black)).filter(|&share| share >= MIN_COVERAGE)
        };
        let possible = USUAL_RANGES.into_iter().filter(|range| channels == 3 || *range != Range::IMAGENET);
        let mut fitting = Vec::from_iter(possible.filter_map(|range| Some((range, coverage(&range)?))));
        fitting.sort_by(|a, b| b.1.total_cmp(&a.1));
        match fitting[..] {
            [(_, best), (_, second), ..] if best == second => None,
            _ => fitting.first().map(|(range, _)| *range),
        }
    }

    /// Whether the quantized range is all of `range` in every channel, but for rounding.
    pub(super) fn spans(&self, range: Range) -> bool {
        let [black, white] = range.ends();
        let is_whole = |[least, greatest]: [f32; 2]| greatest - least >= (1.0 - 2.0 * MAX_OVERSHOOT) * (white - black);
        range != Range::IMAGENET && self.quantized.is_some_and(is_whole)
    }

    pub(super) fn rescaled_range(&self) -> Option<Range> {
        self.rescaling?.expected_range()
    }

    /// The quantized range as black to white, where it could be that.
    pub(super) fn whole_range(&self) -> Option<Range> {
        let [least, greatest] = self.quantized.filter(|_| !self.is_symmetric)?;
        Some(Range::from_ends(least, greatest)).filter(|_| (greatest - least).is_normal())
    }

    /// Whether the model's first quantized tensor cuts `value` off, by more than a step.
    pub(in crate::input) fn clamps(&self, value: f32) -> bool {
        self.quantized.is_some_and(|[least, greatest]| {
            let slack = 1.5 * (greatest - least) / 255.0;
            value < least - slack || value > greatest + slack
        })
    }
}
