//! A tiny detector that finds whatever its picture says, so that each reply can be matched with its request.
//!
//! It has the shapes of a YOLO v8 with two classes, and its output is the first bytes of its input, over 255.

use crate::compiled::{Program, UNSIGNED_8};
use crate::{Builtin, ModelBuilder, TensorType};

/// The side of its RGB input.
pub const SIDE: usize = 32;
const CELLS: usize = 21;
const VALUES: i32 = 6 * CELLS as i32;

/// Its file. In the compiled one, the first 8 values pass through an Edge TPU's operator.
pub fn model(is_compiled: bool) -> Vec<u8> {
    fn bytes(model: &mut ModelBuilder, shape: &[i32]) -> i32 {
        let tensor = model.tensor(TensorType::Uint8, shape);
        model.quantize(tensor, 1.0 / 255.0, 0);
        tensor
    }
    fn apply(model: &mut ModelBuilder, builtin: Builtin, inputs: &[i32], lists: &[&[i32]], shape: &[i32]) -> i32 {
        let lists = Vec::from_iter(lists.iter().map(|list| model.ints(list)));
        let output = bytes(model, shape);
        model.operator(builtin, &[inputs, &lists].concat(), &[output]);
        output
    }
    let (model, side) = (&mut ModelBuilder::default(), SIDE as i32);
    let input = bytes(model, &[1, side, side, 3]);
    let flat = apply(model, Builtin::RESHAPE, &[input], &[&[-1]], &[side * side * 3]);
    let mut head = apply(model, Builtin::SLICE, &[flat], &[&[0], &[8]], &[8]);
    let tail = apply(model, Builtin::SLICE, &[flat], &[&[8], &[VALUES - 8]], &[VALUES - 8]);
    if is_compiled {
        let sent = std::mem::replace(&mut head, bytes(model, &[8]));
        Program::new(&[("in", UNSIGNED_8, 8)], &[("out", UNSIGNED_8, 8)], [&[], &[]]).add_to(model, &[sent], &[head]);
    }
    let joined = apply(model, Builtin::CONCATENATION, &[head, tail], &[], &[VALUES]);
    let shape = [1, 6, CELLS as i32];
    let output = apply(model, Builtin::RESHAPE, &[joined], &[&shape], &shape);
    std::mem::take(model).finish(&[input], &[output])
}

/// A picture in which it finds `objects`, each as centre x, centre y, width, height and the two scores.
pub fn picture(objects: &[[u8; 6]]) -> Vec<u8> {
    let mut pixels = vec![0; SIDE * SIDE * 3];
    for (cell, object) in (0..CELLS).rev().zip(objects) {
        object.iter().enumerate().for_each(|(row, &value)| pixels[row * CELLS + cell] = value);
    }
    pixels
}
