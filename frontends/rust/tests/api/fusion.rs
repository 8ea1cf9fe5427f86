//! Operators that are merged or left out give what the reference gives without that.

use edgerun::{Device, Model, Options, Session};
use edgerun_core::{Interpreter, Isa, OperatorSet, Target};
use edgerun_test_support::TensorType::{Float32, Int8, Int32};
use edgerun_test_support::{Builtin, Field, ModelBuilder};
use fastrand::Rng;

const SIDE: i32 = 6;
const CHANNELS: i32 = 4;

/// An int8 tensor of `[1, height, SIDE, CHANNELS]`.
#[derive(Clone, Copy)]
struct Image {
    tensor: i32,
    height: i32,
}

struct Network {
    model: ModelBuilder,
    random: Rng,
    input: Image,
}

impl Network {
    fn new(seed: u64) -> Self {
        let mut model = ModelBuilder::default();
        let tensor = model.tensor(Int8, &[1, SIDE, SIDE, CHANNELS]);
        model.quantize(tensor, 0.05, 3);
        Self { model, random: Rng::with_seed(seed), input: Image { tensor, height: SIDE } }
    }

    fn apply(&mut self, builtin: Builtin, inputs: &[i32], height: i32) -> Image {
        let tensor = self.model.apply(builtin, inputs, Int8);
        self.model.quantize(tensor, 0.05, 3);
        Image { tensor, height }
    }

    fn constant(&mut self, shape: &[i32], scale: f32) -> i32 {
        let values = Vec::from_iter((0..shape.iter().product()).map(|_| self.random.i8(..)));
        let tensor = self.model.constant(Int8, shape, &values);
        self.model.quantize(tensor, scale, 0);
        tensor
    }

    /// PAD, and a 3 x 3 convolution without padding of its own. It also returns the padded tensor.
    fn convolve(&mut self, image: Image) -> (Image, i32) {
        let (top, left) = (self.random.i32(0..=2), self.random.i32(0..=2));
        let margins = [0, 0, top, 2 - top, left, 2 - left, 0, 0];
        let margins = self.model.constant(Int32, &[4, 2], &margins);
        let padded = self.apply(Builtin::PAD, &[image.tensor, margins], 0).tensor;
        let filter = self.constant(&[CHANNELS, 3, 3, CHANNELS], 0.002);
        let result = self.apply(Builtin::CONV_2D, &[padded, filter], image.height);
        self.model.options(1, &[(0, Field::Byte(1)), (1, Field::Int(1)), (2, Field::Int(1))]);
        (result, padded)
    }

    fn stack(&mut self, images: &[Image]) -> Image {
        let tensors = Vec::from_iter(images.iter().map(|image| image.tensor));
        let result = self.apply(Builtin::CONCATENATION, &tensors, images.iter().map(|image| image.height).sum());
        self.model.options(10, &[(0, Field::Int(1))]);
        result
    }

    /// The `rows` of `image`.
    fn slice(&mut self, image: Image, rows: std::ops::Range<i32>) -> Image {
        let height = rows.end - rows.start;
        let begin = self.model.ints(&[0, rows.start, 0, 0]);
        let size = self.model.ints(&[1, height, SIDE, CHANNELS]);
        self.apply(Builtin::SLICE, &[image.tensor, begin, size], height)
    }

    /// `x * leaky_relu(x) + constant`, and its middle tensor.
    fn activate(&mut self, image: Image) -> (Image, Image) {
        let gate = self.apply(Builtin::LEAKY_RELU, &[image.tensor], image.height);
        self.model.options(75, &[]);
        let product = self.apply(Builtin::MUL, &[image.tensor, gate.tensor], image.height);
        let offset = self.constant(&[1], 0.01);
        (self.apply(Builtin::ADD, &[product.tensor, offset], image.height), product)
    }

    /// The kernels of the network with these `outputs`; see [`kernels_if_exact`].
    fn check(self, outputs: &[i32]) -> Vec<&'static str> {
        self.check_with(outputs, Options::new())
    }

    fn check_with(mut self, outputs: &[i32], options: Options) -> Vec<&'static str> {
        let input = Vec::from_iter((0..SIDE * SIDE * CHANNELS).map(|_| self.random.i8(..)));
        kernels_if_exact(self.model.finish(&[self.input.tensor], outputs), &input, options)
    }
}

/// Runs a model of one `input` twice, on the fast plans of a session and of a device. If all outputs have the reference's
/// bytes, it returns the session's kernel for each operator.
fn kernels_if_exact<T: bytemuck::Pod>(file: Vec<u8>, input: &[T], options: Options) -> Vec<&'static str> {
    let model = Model::from_bytes(file.clone()).unwrap();
    let open = |options: Options| Session::with_options(&model, &options.threads(1)).unwrap();
    let mut fast = open(options.device(Device::Cpu));
    let mut reference = open(Options::new().device(Device::CpuReference));
    let mut arena = vec![u128::MAX / 3; 1 << 14];
    let arena = bytemuck::cast_slice_mut(&mut arena);
    let mut on_device = Interpreter::new(&file, OperatorSet::ALL, Target::fast(Isa::best(), 1), arena).unwrap();
    let input = bytemuck::cast_slice(input);
    fast.input_bytes_mut(0).unwrap().copy_from_slice(input);
    reference.input_bytes_mut(0).unwrap().copy_from_slice(input);
    on_device.input_mut(0).unwrap().copy_from_slice(input);
    for _ in 0..2 {
        fast.invoke().unwrap();
        reference.invoke().unwrap();
        on_device.invoke().unwrap();
        for index in 0..reference.outputs().len() {
            let expected = reference.output_bytes(index).unwrap();
            assert_eq!(fast.output_bytes(index).unwrap(), expected, "output {index} of {:?}", fast.placement());
            assert_eq!(on_device.output(index), Some(expected), "output {index} on a device");
        }
    }
    fast.placement().iter().map(|placed| placed.kernel).collect()
}

#[test]
fn padding_is_left_to_a_convolution_unless_it_is_read_elsewhere() {
    for (is_output, kernel) in [(false, "fused"), (true, "copy")] {
        let mut network = Network::new(0);
        let (result, padded) = network.convolve(network.input);
        assert_eq!(network.check(&[result.tensor, padded][..1 + usize::from(is_output)]), [kernel, "simd matrix"]);
    }
}

#[test]
fn functions_of_one_byte_become_a_table_as_far_as_nothing_between_is_read() {
    for (is_output, kernel) in [(false, "fused"), (true, "simd table")] {
        let mut network = Network::new(0);
        let (result, product) = network.activate(network.input);
        let kernels = network.check(&[result.tensor, product.tensor][..1 + usize::from(is_output)]);
        assert_eq!(kernels, ["fused", kernel, "simd table"]);
    }
}

#[test]
fn a_constant_that_is_declared_single_but_is_not_stays_out_of_a_table() {
    let mut network = Network::new(0);
    let (many, declared_single) = (network.constant(&[CHANNELS], 0.01), network.constant(&[1], 0.01));
    let shape = network.model.ints(&[CHANNELS]);
    network.model.operator(Builtin::RESHAPE, &[many, shape], &[declared_single]);
    let sum = network.apply(Builtin::ADD, &[network.input.tensor, declared_single], SIDE);
    assert_eq!(network.check(&[sum.tensor]).last(), Some(&"simd add"));
}

#[test]
fn parts_are_computed_in_their_place_in_a_concatenation() {
    let mut network = Network::new(0);
    let parts = [(); 2].map(|()| network.convolve(network.input).0);
    let whole = network.stack(&parts);
    assert_eq!(network.check(&[whole.tensor]).last(), Some(&"none"));
}

#[test]
fn float_arithmetic_does_the_clamp_after_it_unless_its_result_is_read_elsewhere() {
    for (is_output, kernel) in [(false, "fused"), (true, "simd function")] {
        let mut model = ModelBuilder::default();
        let input = model.tensor(Float32, &[5]);
        let factors = model.constant(Float32, &[5], &[1.0f32, -1.0, 3.0, 0.5, 2.0]);
        let product = model.apply(Builtin::MUL, &[input, factors], Float32);
        let clamped = model.apply(Builtin::RELU6, &[product], Float32);
        let negated = model.apply(Builtin::NEG, &[clamped], Float32);
        let file = model.finish(&[input], &[negated, product][..1 + usize::from(is_output)]);
        let kernels = kernels_if_exact(file, &[1.0f32, 2.0, 3.0, -4.0, f32::INFINITY], Options::new());
        assert_eq!(kernels, ["simd arithmetic", kernel, "simd function"]);
    }
}

/// The arena is the one that release 43d761e reported. A table would not fit in it.
#[test]
fn a_device_makes_no_table_that_the_release_did_not() {
    let mut model = ModelBuilder::default();
    let input = model.tensor(Int8, &[1, 6, 32, 8]);
    let constant = model.constant(Int8, &[1], &[3i8]);
    let doubled = model.apply(Builtin::ADD, &[constant, constant], Int8);
    let sum = model.apply(Builtin::ADD, &[input, doubled], Int8);
    [input, constant, doubled, sum].into_iter().for_each(|tensor| model.quantize(tensor, 0.05, 3));
    let file = model.finish(&[input], &[sum]);
    let mut arena = edgerun_core::Arena::<3440>::new();
    assert_eq!(Interpreter::new(&file, OperatorSet::ALL, Target::fast(Isa::best(), 1), &mut arena).err(), None);
}

#[test]
fn a_part_that_is_listed_twice_is_copied_within_the_concatenation() {
    let mut network = Network::new(0);
    let part = network.convolve(network.input).0;
    let whole = network.stack(&[part, network.input, part]);
    assert_eq!(network.check(&[whole.tensor]).last(), Some(&"copy"));
}

#[test]
fn a_slice_is_read_in_place_unless_it_is_an_output() {
    let mut network = Network::new(0);
    let whole = network.convolve(network.input).0;
    let inner = network.slice(whole, 1..4);
    let returned = network.slice(network.input, 2..3);
    let other = network.convolve(network.input).0;
    let result = network.convolve(inner).0;
    assert_eq!(network.check(&[result.tensor, returned.tensor, other.tensor])[2..4], ["none", "copy"]);
}

#[test]
fn a_convolution_stores_results_that_its_sequel_reads_through_a_slice() {
    let mut network = Network::new(0);
    let results = network.convolve(network.input).0;
    let all = network.slice(results, 0..SIDE);
    let sum = network.apply(Builtin::ADD, &[results.tensor, all.tensor], SIDE);
    assert_ne!(network.check(&[sum.tensor])[3], "fused");
}

#[test]
fn a_pin_turns_off_only_the_fusion_that_it_cuts() {
    let mut network = Network::new(0);
    let first = network.convolve(network.input).0;
    let second = network.convolve(first).0;
    let options = Options::new().place("1=cpu:reference".parse().unwrap());
    assert_eq!(network.check_with(&[second.tensor], options), ["copy", "conv", "fused", "simd matrix"]);
}

#[test]
fn any_mixture_matches() {
    for seed in 0..1000 {
        let (mut network, mut random) = (Network::new(seed), Rng::with_seed(!seed));
        let mut images = vec![network.input];
        for _ in 0..random.usize(2..12) {
            let [a, b, c] = [(); 3].map(|()| images[random.usize(..images.len()).max(random.usize(..images.len()))]);
            match random.u8(..8) {
                0 => images.push(network.convolve(a).0),
                1 => images.extend(<[_; 2]>::from(network.activate(a))),
                2 | 3 if a.height + b.height + c.height < 200 => {
                    images.push(network.stack(&[a, b, c][..random.usize(1..=3)]))
                }
                4 if a.height == b.height => {
                    let builtin = if random.bool() { Builtin::ADD } else { Builtin::SUB };
                    images.push(network.apply(builtin, &[a.tensor, b.tensor], a.height))
                }
                6 | 7 => {
                    let first = random.i32(0..a.height);
                    images.push(network.slice(a, first..random.i32(first + 1..=a.height)));
                }
                _ => {
                    let shape = network.model.ints(&[1, a.height, SIDE, CHANNELS]);
                    images.push(network.apply(Builtin::RESHAPE, &[a.tensor, shape], a.height));
                }
            }
        }
        let last = images.pop();
        let outputs = images.into_iter().filter(|_| random.u8(..4) == 0).chain(last);
        let outputs = Vec::from_iter(outputs.map(|image| image.tensor));
        let pin = format!("{}=cpu:reference", random.usize(..2)).parse().unwrap();
        network.check_with(&outputs, if seed % 4 == 0 { Options::new().place(pin) } else { Options::new() });
    }
}
