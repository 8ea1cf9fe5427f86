//! A convolution that does the work of the operators after it gives the bytes that they would.

use edgerun::{Device, Model, Options, Session};
use edgerun_test_support::TensorType::{self, Float32, Int8};
use edgerun_test_support::{Builtin, Field, ModelBuilder};
use fastrand::Rng;

/// Two images of several bands each, whose channels fill no vector.
const SHAPE: [i32; 4] = [2, 37, 29, CHANNELS];
const CHANNELS: i32 = 10;

#[derive(Clone, Copy, Debug)]
enum Step {
    Unary(Builtin),
    Swish,
    /// With the network's input as its first operand.
    Residual(Builtin),
    /// With a constant of this shape as its second operand.
    Constant(Builtin, &'static [i32]),
}

struct Network {
    model: ModelBuilder,
    random: Rng,
    element: TensorType,
}

impl Network {
    fn apply(&mut self, builtin: Builtin, inputs: &[i32]) -> i32 {
        let tensor = self.model.apply(builtin, inputs, self.element);
        if builtin == Builtin::LEAKY_RELU {
            self.model.options(75, &[(0, Field::Int(0.25f32.to_bits() as i32))]);
        }
        if self.element == Int8 {
            self.model.quantize(tensor, 0.03 + self.random.f32() / 20.0, self.random.i64(-9..9));
        }
        tensor
    }

    fn constant(&mut self, element: TensorType, shape: &[i32]) -> i32 {
        let bytes = Vec::from_iter((0..shape.iter().product()).map(|_| self.random.i8(-127..)));
        if element == Float32 {
            return self.model.constant(
                Float32,
                shape,
                &Vec::from_iter(bytes.iter().map(|&byte| f32::from(byte) / 500.0)),
            );
        }
        let tensor = self.model.constant(Int8, shape, &bytes);
        self.model.quantize(tensor, 0.002, 0);
        tensor
    }
}

/// The output of a convolution with `weights` of that type and then `steps`, and how many operators were fused. If it
/// `shows_all`, every tensor is an output, and so none can be.
fn run([element, weights]: [TensorType; 2], steps: &[Step], shows_all: bool) -> (Vec<u8>, usize) {
    let mut network = Network { model: ModelBuilder::default(), random: Rng::with_seed(1), element };
    let input = network.model.tensor(element, &SHAPE);
    if element == Int8 {
        network.model.quantize(input, 0.02, 3);
    }
    let filter = network.constant(weights, &[CHANNELS, 3, 3, CHANNELS]);
    let mut last = network.apply(Builtin::CONV_2D, &[input, filter]);
    network.model.options(1, &[(1, Field::Int(1)), (2, Field::Int(1))]);
    let mut shown = Vec::new();
    for &step in steps {
        shown.push(last);
        last = match step {
            Step::Unary(builtin) => network.apply(builtin, &[last]),
            Step::Residual(builtin) => network.apply(builtin, &[input, last]),
            Step::Swish => {
                let gate = network.apply(Builtin::LOGISTIC, &[last]);
                shown.push(gate);
                network.apply(Builtin::MUL, &[last, gate])
            }
            Step::Constant(builtin, shape) => {
                let constant = network.constant(element, shape);
                network.apply(builtin, &[last, constant])
            }
        };
    }
    let outputs = [&[last][..], if shows_all { &shown } else { &[] }].concat();
    let model = Model::from_bytes(network.model.finish(&[input], &outputs)).unwrap();
    let mut session = Session::with_options(&model, &Options::new().device(Device::Cpu).threads(2)).unwrap();
    let values = Vec::from_iter((0..SHAPE.iter().product()).map(|_| 4.0 * network.random.f32() - 2.0));
    session.quantize_input(0, &values).unwrap();
    session.invoke().unwrap();
    let fused = session.placement().iter().filter(|placed| placed.kernel == "fused").count();
    (session.output_bytes(0).unwrap().to_vec(), fused)
}

#[track_caller]
fn check(types: [TensorType; 2], steps: &[Step], expected_fused: usize) {
    let (found, fused) = run(types, steps, false);
    let (expected, fused_when_shown) = run(types, steps, true);
    assert_eq!([fused, fused_when_shown], [expected_fused, 0], "{steps:?}");
    assert!(found == expected, "{steps:?}");
}

#[test]
fn tables_and_residual_additions_of_bytes_are_sequels() {
    let table = Step::Unary(Builtin::HARD_SWISH);
    let residual = Step::Residual(Builtin::ADD);
    check([Int8; 2], &[table, residual], 2);
    check([Int8; 2], &[residual, table], 2);
    check([Int8; 2], &[Step::Residual(Builtin::SUB)], 0);
    check([Int8; 2], &[Step::Constant(Builtin::ADD, &[CHANNELS])], 0);
}

#[test]
fn activations_and_arithmetic_on_floats_are_sequels() {
    let residual = Step::Residual(Builtin::ADD);
    for types in [[Float32; 2], [Float32, Int8]] {
        check(types, &[Step::Swish, residual], 3);
        check(types, &[residual, Step::Constant(Builtin::PRELU, &[1, 1, CHANNELS])], 2);
        check(types, &[Step::Constant(Builtin::MUL, &[1]), Step::Constant(Builtin::ADD, &[CHANNELS])], 2);
        check(types, &[Step::Unary(Builtin::LEAKY_RELU), Step::Unary(Builtin::HARD_SWISH)], 2);
        check(types, &[Step::Unary(Builtin::RELU6), Step::Unary(Builtin::LOGISTIC), Step::Residual(Builtin::MUL)], 3);
    }
}

#[test]
fn a_third_sequel_and_other_broadcasts_stay_steps_of_their_own() {
    let residual = Step::Residual(Builtin::ADD);
    check([Float32; 2], &[residual; 3], 2);
    check([Float32; 2], &[Step::Constant(Builtin::MUL, &[29, 1])], 0);
    check([Float32; 2], &[Step::Constant(Builtin::MUL, &[2, 1, 1, 1])], 0);
    check([Float32; 2], &[Step::Residual(Builtin::PRELU)], 0);
}
