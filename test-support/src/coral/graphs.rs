//! The graphs of the generated Coral models.

use super::package::{Layer, Package};
use crate::TensorType::{Float32, Int8, Int32, Uint8};
use crate::{Builtin, Field, ModelBuilder};

/// A token for each run of the compiler.
#[derive(Clone, Copy)]
enum Token {
    Classifier = 1,
    CoCompiled,
    Segmenter,
    SpillingSegmenter,
    Incomplete,
    Signed,
    Tiny,
    Segments,
    TwoOperators,
}

/// The schema's numbers for the options of operators.
const SOFTMAX_OPTIONS: u8 = 9;
const CONCATENATION_OPTIONS: u8 = 10;

/// Wide enough that the twin's softmax tells two random pictures apart.
const SCALE: f32 = 0.25;
/// The only scale that a quantized softmax gives.
const SCORE_SCALE: f32 = 1.0 / 256.0;
/// Small, so that thousands of reloads are quick, and still many USB packets.
const CACHED_BYTES: i32 = 64_000;

const fn bytes(name: &'static str, side: i32, channels: i32) -> Layer {
    Layer { name, element: Uint8, side, channels }
}

const fn image(side: i32) -> Layer {
    bytes("image", side, 3)
}

/// Its count is odd, so its buffer has padding.
const SCORES: Layer = bytes("scores", 1, 1001);

fn package(token: Token, inputs: &[Layer], outputs: &[Layer]) -> Package {
    Package {
        token: token as i64,
        inputs: inputs.into(),
        outputs: outputs.into(),
        cached_bytes: CACHED_BYTES,
        streamed_bytes: 0,
        scratch_bytes: 0,
        has_complete_hints: true,
    }
}

fn tensor(model: &mut ModelBuilder, layer: &Layer) -> i32 {
    let tensor = model.tensor(layer.element, &layer.shape());
    model.set(tensor, 3, Field::Text(layer.name.into()));
    model.quantize(tensor, if layer.name == SCORES.name { SCORE_SCALE } else { SCALE }, 0);
    tensor
}

fn tensors(model: &mut ModelBuilder, layers: &[Layer]) -> Vec<i32> {
    layers.iter().map(|layer| tensor(model, layer)).collect()
}

/// A model that starts with the operator of `package`. `rest` gets that operator's outputs, and returns the model's.
fn followed_by(package: &Package, rest: impl FnOnce(&mut ModelBuilder, Vec<i32>) -> Vec<i32>) -> Vec<u8> {
    let mut model = ModelBuilder::default();
    let inputs = tensors(&mut model, &package.inputs);
    let results = tensors(&mut model, &package.outputs);
    package.add_to(&mut model, &inputs, &results);
    let outputs = rest(&mut model, results);
    model.finish(&inputs, &outputs)
}

fn alone(package: &Package) -> Vec<u8> {
    followed_by(package, |_, outputs| outputs)
}

pub(super) fn classifier() -> Vec<u8> {
    alone(&package(Token::Classifier, &[image(128)], &[SCORES]))
}

/// Takes the picture's first bytes as logits.
pub(super) fn twin() -> Vec<u8> {
    let mut model = ModelBuilder::default();
    let input = tensor(&mut model, &image(128));
    let flat = tensor(&mut model, &bytes("flat", 1, 128 * 128 * 3));
    let logits = tensor(&mut model, &bytes("logits", 1, SCORES.channels));
    let scores = tensor(&mut model, &SCORES);
    let one_row = model.ints(&[1, -1]);
    let begin = model.ints(&[0, 0]);
    let size = model.ints(&SCORES.shape());
    model.operator(Builtin::RESHAPE, &[input, one_row], &[flat]);
    model.operator(Builtin::SLICE, &[flat, begin, size], &[logits]);
    model.operator(Builtin::SOFTMAX, &[logits], &[scores]).options(SOFTMAX_OPTIONS, &[(0, Field::Float(1.0))]);
    model.finish(&[input], &[scores])
}

/// A model with two compiled operators that share a token, as `edgetpu_compiler -a` makes them. No such model is published.
pub fn with_two_operators() -> Vec<u8> {
    let features = bytes("features", 8, 4);
    let second = Package { cached_bytes: CACHED_BYTES / 2, ..package(Token::TwoOperators, &[features], &[SCORES]) };
    followed_by(&package(Token::TwoOperators, &[image(32)], &[features]), |model, results| {
        let scores = tensors(model, &second.outputs);
        second.add_to(model, &results, &scores);
        scores
    })
}

pub(super) fn co_compiled(side: i32) -> Vec<u8> {
    alone(&Package { cached_bytes: side * side, ..package(Token::CoCompiled, &[image(side)], &[SCORES]) })
}

/// Scales a coarse map of scores up to the picture, and picks each pixel's class.
fn segmenter_with(token: Token, scratch_bytes: i32) -> Vec<u8> {
    // Its pixels are 3 bytes, and there are 33 by 33 of them, so the input travels with padding.
    let picture = image(33);
    let coarse = bytes("coarse", 8, 21);
    followed_by(&Package { scratch_bytes, ..package(token, &[picture], &[coarse]) }, |model, results| {
        let size = model.ints(&[picture.side; 2]);
        let fine = tensor(model, &bytes("fine", picture.side, coarse.channels));
        model.operator(Builtin::RESIZE_BILINEAR, &[results[0], size], &[fine]);
        let channel_axis = model.ints(&[3]);
        let classes = model.tensor(Int32, &[1, picture.side, picture.side]);
        model.operator(Builtin::ARG_MAX, &[fine, channel_axis], &[classes]);
        vec![classes]
    })
}

pub(super) fn segmenter() -> Vec<u8> {
    segmenter_with(Token::Segmenter, 0)
}

pub(super) fn spilling_segmenter() -> Vec<u8> {
    segmenter_with(Token::SpillingSegmenter, 5000)
}

pub(super) fn incomplete() -> Vec<u8> {
    alone(&Package { has_complete_hints: false, ..package(Token::Incomplete, &[image(28)], &[SCORES]) })
}

/// Joins maps of one size along their channels, and dequantizes them.
fn join(model: &mut ModelBuilder, maps: &[i32], joined: &Layer) -> i32 {
    let quantized = tensor(model, joined);
    let channel_axis = Field::Int(3);
    model.operator(Builtin::CONCATENATION, maps, &[quantized]).options(CONCATENATION_OPTIONS, &[(0, channel_axis)]);
    let real = model.tensor(Float32, &joined.shape());
    model.operator(Builtin::DEQUANTIZE, &[quantized], &[real]);
    real
}

pub(super) fn signed() -> Vec<u8> {
    let signed = |name, side, channels| Layer { name, element: Int8, side, channels };
    let maps = [signed("centres", 8, 1), signed("heatmaps", 8, 17), signed("offsets", 8, 34)];
    let package = Package { streamed_bytes: 3000, ..package(Token::Signed, &[signed("signed", 32, 3)], &maps) };

    let mut model = ModelBuilder::default();
    let input = model.tensor(Uint8, &image(32).shape());
    model.quantize(input, SCALE, 128);
    let sent = tensors(&mut model, &package.inputs);
    model.operator(Builtin::QUANTIZE, &[input], &sent);
    let results = tensors(&mut model, &maps);
    package.add_to(&mut model, &sent, &results);
    let output = join(&mut model, &results, &signed("joined", 8, maps.iter().map(|map| map.channels).sum()));
    model.finish(&[input], &[output])
}

pub(super) fn tiny() -> Vec<u8> {
    let inputs = [bytes("x", 8, 3), bytes("y", 8, 1), bytes("z", 8, 2)];
    let outputs = ["a", "b", "c", "d", "e"].map(|name| bytes(name, 8, 1));
    alone(&Package { cached_bytes: 200, ..package(Token::Tiny, &inputs, &outputs) })
}

/// The first segment makes two tensors: one for the second, and one that passes the second by.
const EARLY: Layer = bytes("early", 16, 8);
const BYPASS: Layer = bytes("bypass", 8, 12);
const LATE: Layer = bytes("late", 8, 16);

fn segment(position: i32, inputs: &[Layer], outputs: &[Layer]) -> Package {
    Package { cached_bytes: CACHED_BYTES / (position + 1), ..package(Token::Segments, inputs, outputs) }
}

pub(super) fn first_segment() -> Vec<u8> {
    alone(&segment(0, &[image(32)], &[EARLY, BYPASS]))
}

pub(super) fn second_segment() -> Vec<u8> {
    alone(&segment(1, &[EARLY], &[LATE]))
}

pub(super) fn last_segment() -> Vec<u8> {
    let maps = [bytes("boxes", 4, 4), bytes("classes", 4, 6)];
    followed_by(&segment(2, &[LATE, BYPASS], &maps), |model, results| {
        let joined = bytes("joined", 4, maps.iter().map(|map| map.channels).sum());
        let real = join(model, &results, &joined);
        let negated = model.tensor(Float32, &joined.shape());
        model.operator(Builtin::NEG, &[real], &[negated]);
        vec![negated]
    })
}
