//! The tensors that two models share.

use std::collections::HashMap;

use edgerun::{Model, Options, Session, TensorInfo};
use edgerun_session::computed_tensors;

use super::noise::{MAX_DECIBELS, Noise};

pub struct Layer {
    /// The position of its operator in each model.
    pub operators: [usize; 2],
    pub op: String,
    pub tensors: [TensorInfo; 2],
    /// Its position among the outputs of each session.
    outputs: [usize; 2],
    pub noise: Noise,
}

pub struct Layers {
    /// Copies of the models in which every tensor is an output. They run apart, since that keeps operators from fusing.
    pub sessions: [Session; 2],
    /// In the order of the second model.
    pub shared: Vec<Layer>,
}

/// A tensor that an operator writes.
struct Written {
    operator: usize,
    op: String,
    output: usize,
    tensor: TensorInfo,
}

impl Layers {
    pub fn open(models: [&Model; 2], options: &Options) -> Result<Self, edgerun::Error> {
        let (a, a_written) = expose(models[0], options)?;
        let (b, b_written) = expose(models[1], options)?;
        let mut alike = HashMap::<_, [Vec<&Written>; 2]>::new();
        for (side, tensors) in [&a_written, &b_written].into_iter().enumerate() {
            // These belong to one form of the model, or convert other values in each.
            for written in tensors.iter().filter(|written| !["QUANTIZE", "DEQUANTIZE"].contains(&&*written.op)) {
                alike.entry((&written.op, &written.tensor.shape)).or_default()[side].push(written);
            }
        }
        let mut shared = Vec::from_iter(alike.into_values().flat_map(partners).map(|pair| Layer {
            operators: pair.map(|written| written.operator),
            op: pair[1].op.clone(),
            tensors: pair.map(|written| written.tensor.clone()),
            outputs: pair.map(|written| written.output),
            noise: Noise::default(),
        }));
        shared.sort_unstable_by_key(|layer| layer.outputs[1]);
        Ok(Self { sessions: [a, b], shared })
    }

    /// Takes in the latest invocation.
    pub fn add(&mut self) -> Result<(), edgerun::Error> {
        let [a, b] = &self.sessions;
        for Layer { tensors, outputs, noise, .. } in &mut self.shared {
            noise.add(Noise::between([
                (&tensors[0], a.output_bytes(outputs[0])?),
                (&tensors[1], b.output_bytes(outputs[1])?),
            ]));
        }
        Ok(())
    }
}

fn expose(model: &Model, options: &Options) -> Result<(Session, Vec<Written>), edgerun::Error> {
    let (computed, _) = computed_tensors(model, options)?;
    let exposed = model.with_outputs(&Vec::from_iter(computed.iter().map(|(_, _, tensor)| *tensor)))?;
    let session = edgerun::Session::with_options(&exposed, options)?;
    let described = computed.into_iter().zip(session.outputs()).enumerate();
    let written = described
        .map(|(output, ((operator, op, _), tensor))| Written { operator, op, output, tensor: tensor.clone() })
        .collect();
    Ok((session, with_activations_fused(written)))
}

/// One model may have an activation as an operator of its own, where the other has it inside the operator before.
fn with_activations_fused(tensors: Vec<Written>) -> Vec<Written> {
    let mut fused: Vec<Written> = Vec::new();
    for written in tensors {
        let is_activation = ["RELU", "RELU6", "RELU_N1_TO_1"].contains(&&*written.op);
        match fused.last_mut() {
            Some(before) if is_activation && before.tensor.shape == written.tensor.shape => {
                before.output = written.output;
                before.tensor = written.tensor;
            }
            _ => fused.push(written),
        }
    }
    fused
}

/// Pairs tensors of one operator and shape: by their names, and then in their order if equally many are left.
fn partners([mut a, b]: [Vec<&Written>; 2]) -> Vec<[&Written; 2]> {
    // The converter adds a number to a name that is taken, and not to the same names in each form of a model.
    fn stem(written: &Written) -> &str {
        written.tensor.name.trim_end_matches("_int8").trim_end_matches(|last: char| last.is_ascii_digit())
    }
    let mut pairs = Vec::new();
    let mut left_over = Vec::new();
    for &own in &b {
        let namesakes = |list: &[&Written]| list.iter().filter(|other| stem(other) == stem(own)).count();
        match a.iter().position(|other| stem(other) == stem(own)) {
            Some(at) if namesakes(&a) == 1 && namesakes(&b) == 1 => pairs.push([a.remove(at), own]),
            _ => left_over.push(own),
        }
    }
    if a.len() == left_over.len() {
        pairs.extend(a.into_iter().zip(left_over).map(<[_; 2]>::from));
    }
    pairs
}

/// For each layer, how far its ratio is below the lowest one before it.
///
/// The layer just before would be the wrong measure, since that may be in another branch.
pub fn falls(layers: &[Layer]) -> Vec<f64> {
    let mut lowest = MAX_DECIBELS;
    let fall = |layer: &Layer| {
        let [a, b] = layer.tensors.each_ref().map(|tensor| tensor.quantization.map_or(0.0, |given| given.scale));
        let best_possible = if a == b { MAX_DECIBELS } else { layer.noise.decibels_after_rounding(a.max(b).into()) };
        let ratio = layer.noise.decibels();
        // The first layer that is quantized cannot be blamed for being rounded.
        let expected = if lowest == MAX_DECIBELS { best_possible } else { lowest };
        lowest = lowest.min(ratio);
        (expected - ratio).max(0.0)
    };
    layers.iter().map(fall).collect()
}
