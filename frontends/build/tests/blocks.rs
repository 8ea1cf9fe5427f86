//! Depth-first blocks give the bytes of whole tensors, in less memory.

use edgerun_build::{Needs, Planning};
use edgerun_core::{Error, Host, Interpreter, Model, OperatorSet, Planner, Target};
use edgerun_test_support::TensorType::{self, Float32, Int8, Int32, Uint8};
use edgerun_test_support::{Builtin, Field, ModelBuilder, corpus};
use fastrand::Rng;

/// A tensor of `[1, height, width, channels]`.
#[derive(Clone, Copy)]
struct Image {
    tensor: i32,
    height: i32,
    width: i32,
    channels: i32,
}

/// The window of a convolution or a pool, the same along both axes.
#[derive(Clone, Copy)]
struct Window {
    size: i32,
    stride: i32,
    dilation: i32,
    is_padded: bool,
}

impl Window {
    const POINTWISE: Self = Self { size: 1, stride: 1, dilation: 1, is_padded: true };
    const SAME_3X3: Self = Self { size: 3, ..Self::POINTWISE };

    fn output(&self, length: i32) -> i32 {
        let span = (self.size - 1) * self.dilation + 1;
        (length - if self.is_padded { 1 } else { span }).div_euclid(self.stride) + 1
    }

    /// The options' fields for the padding and the two strides.
    fn fields(&self) -> Vec<(u16, Field)> {
        vec![(0, Field::Byte((!self.is_padded).into())), (1, Field::Int(self.stride)), (2, Field::Int(self.stride))]
    }
}

struct Network {
    model: ModelBuilder,
    random: Rng,
    element: TensorType,
    input: Image,
}

impl Network {
    fn new(seed: u64, element: TensorType, height: i32, width: i32) -> Self {
        let mut model = ModelBuilder::default();
        let tensor = model.tensor(element, &[1, height, width, 3]);
        let input = Image { tensor, height, width, channels: 3 };
        let mut network = Self { model, random: Rng::with_seed(seed), element, input };
        network.quantize(tensor, 0.05, 3);
        network
    }

    fn quantize(&mut self, tensor: i32, scale: f32, zero_point: i64) {
        match self.element {
            Int8 => self.model.quantize(tensor, scale, zero_point),
            Uint8 => self.model.quantize(tensor, scale, zero_point + 128),
            _ => {}
        }
    }

    fn random_bytes(&mut self, count: i32) -> Vec<u8> {
        match self.element {
            Float32 => (0..count).flat_map(|_| (self.random.f32() - 0.5).to_le_bytes()).collect(),
            _ => (0..count).map(|_| self.random.u8(..)).collect(),
        }
    }

    /// Weights whose scale keeps the results of `depth` products from saturating.
    fn weights(&mut self, shape: [i32; 4], depth: i32) -> i32 {
        let bytes = self.random_bytes(shape.iter().product());
        let tensor = self.model.constant(self.element, &shape, &bytes);
        self.quantize(tensor, 0.012 / (depth as f32).sqrt(), 0);
        tensor
    }

    fn apply(&mut self, builtin: Builtin, inputs: &[i32], like: Image) -> Image {
        let tensor = self.model.apply(builtin, inputs, self.element);
        self.quantize(tensor, 0.05, 3);
        Image { tensor, ..like }
    }

    fn slide(&mut self, builtin: Builtin, inputs: &[i32], image: Image, window: Window) -> Image {
        let result = Image { height: window.output(image.height), width: window.output(image.width), ..image };
        self.apply(builtin, inputs, result)
    }

    fn convolve(&mut self, image: Image, window: Window, channels: i32) -> Image {
        let Window { size, dilation, .. } = window;
        let filter = self.weights([channels, size, size, image.channels], size * size * image.channels);
        let result = self.slide(Builtin::CONV_2D, &[image.tensor, filter], image, window);
        self.model.options(1, &[window.fields(), vec![(4, Field::Int(dilation)), (5, Field::Int(dilation))]].concat());
        Image { channels, ..result }
    }

    fn depthwise(&mut self, image: Image, window: Window) -> Image {
        let Window { size, dilation, .. } = window;
        let filter = self.weights([1, size, size, image.channels], size * size);
        let result = self.slide(Builtin::DEPTHWISE_CONV_2D, &[image.tensor, filter], image, window);
        self.model.options(2, &[window.fields(), vec![(5, Field::Int(dilation)), (6, Field::Int(dilation))]].concat());
        result
    }

    fn pool(&mut self, builtin: Builtin, image: Image, window: Window) -> Image {
        let result = self.slide(builtin, &[image.tensor], image, Window { dilation: 1, ..window });
        let sizes = vec![(3, Field::Int(window.size)), (4, Field::Int(window.size))];
        self.model.options(5, &[window.fields(), sizes].concat());
        result
    }

    fn pad(&mut self, image: Image) -> Image {
        let [top, bottom, side] = [(); 3].map(|()| self.random.i32(0..=3));
        let margins = self.model.constant(Int32, &[4, 2], &[0, 0, top, bottom, side, side, 0, 0]);
        let result = Image { height: image.height + top + bottom, width: image.width + 2 * side, ..image };
        self.apply(Builtin::PAD, &[image.tensor, margins], result)
    }

    /// MobileNet v2's block: expand, depthwise, project, and add the input.
    fn residual(&mut self, image: Image) -> Image {
        let expanded = self.convolve(image, Window::POINTWISE, 4 * image.channels);
        let filtered = self.depthwise(expanded, Window::SAME_3X3);
        let projected = self.convolve(filtered, Window::POINTWISE, image.channels);
        self.apply(Builtin::ADD, &[projected.tensor, image.tensor], image)
    }

    /// ResNet's block that halves the image, whose shortcut is a convolution of its own.
    fn two_branches(&mut self, image: Image) -> Image {
        let halved = self.convolve(image, Window { stride: 2, ..Window::SAME_3X3 }, 16);
        let deep = self.convolve(halved, Window::SAME_3X3, 16);
        let shortcut = self.convolve(image, Window { stride: 2, ..Window::POINTWISE }, 16);
        self.apply(Builtin::SUB, &[shortcut.tensor, deep.tensor], deep)
    }

    fn any_layer(&mut self, image: Image) -> Image {
        let window = Window {
            size: self.random.i32(1..=5),
            stride: [1, 1, 1, 2, 3][self.random.usize(..5)],
            dilation: [1, 1, 2][self.random.usize(..3)],
            is_padded: self.random.bool() || image.height.min(image.width) < 10,
        };
        let channels = self.random.i32(1..=24);
        match self.random.u8(..9) {
            0 | 1 => self.convolve(image, window, channels),
            2 => self.depthwise(image, window),
            3 => self.pool(Builtin::MAX_POOL_2D, image, window),
            4 => self.pool(Builtin::AVERAGE_POOL_2D, image, window),
            5 => self.residual(image),
            6 => self.two_branches(image),
            7 => self.apply(Builtin::RELU6, &[image.tensor], image),
            _ => {
                let padded = self.pad(image);
                self.depthwise(padded, window)
            }
        }
    }

    fn finish(mut self, outputs: &[i32]) -> (Vec<u8>, Vec<u8>) {
        let input = self.random_bytes(self.input.height * self.input.width * 3);
        (self.model.finish(&[self.input.tensor], outputs), input)
    }
}

/// Aligned memory that is not zeroed.
fn rubbish(length: usize) -> Vec<u128> {
    vec![u128::MAX / 5; length.div_ceil(16)]
}

fn outputs(mut interpreter: Interpreter, inputs: &[Vec<u8>]) -> Vec<Vec<u8>> {
    for (index, input) in inputs.iter().enumerate() {
        interpreter.input_mut(index).unwrap().copy_from_slice(input);
    }
    interpreter.invoke().unwrap();
    (0..).map_while(|index| interpreter.output(index).map(Vec::from)).collect()
}

/// Hands `run` the interpreter that firmware gets from its build script.
fn with_firmware<R>(model: &[u8], needs: &Needs, run: impl FnOnce(Interpreter) -> R) -> R {
    let mut plan = rubbish(needs.plan().len());
    let plan = bytemuck::cast_slice_mut(&mut plan);
    plan.copy_from_slice(needs.plan());
    let mut workspace = rubbish(needs.arena_bytes(Planning::AtBuild));
    let operators = needs.stripped_operators();
    run(Interpreter::planned(model, OperatorSet::new(&operators), plan, bytemuck::cast_slice_mut(&mut workspace))
        .unwrap())
}

/// Compares the plan of a build script with the reference, and returns its workspace as a share of that without blocks.
fn check(model: &[u8], inputs: &[Vec<u8>], name: &str) -> f64 {
    let parsed = Model::parse(model).unwrap();
    let mut scratch = rubbish(Planner::scratch_length(&parsed).unwrap());
    let mut sizes = |target| {
        Planner::new(parsed, OperatorSet::ALL, target, bytemuck::cast_slice_mut(&mut scratch)).unwrap().sizes()
    };
    let mut arena = rubbish(sizes(Target::reference()).arena());
    let reference =
        Interpreter::new(model, OperatorSet::ALL, Target::reference(), bytemuck::cast_slice_mut(&mut arena));
    let needs = Needs::of(model).unwrap();
    let found = with_firmware(model, &needs, |interpreter| outputs(interpreter, inputs));
    assert!(found == outputs(reference.unwrap(), inputs), "{name} differs from the reference");
    needs.arena_bytes(Planning::AtBuild) as f64 / sizes(Target::small()).workspace as f64
}

fn inverted_residuals() -> (Vec<u8>, Vec<u8>) {
    let mut network = Network::new(0, Int8, 32, 32);
    let stem = network.convolve(network.input, Window::SAME_3X3, 16);
    let first = network.residual(stem);
    let last = network.residual(first);
    network.finish(&[last.tensor])
}

#[test]
fn inverted_residuals_take_under_a_third_of_the_memory() {
    let (model, input) = inverted_residuals();
    assert!(check(&model, &[input], "the network") < 1.0 / 3.0);
}

#[test]
fn any_chain_gives_the_bytes_of_the_reference() {
    let mut shrunk = 0;
    for seed in 0..300 {
        let mut random = Rng::with_seed(!seed);
        let element = [Int8, Int8, Uint8, Float32][random.usize(..4)];
        let mut network = Network::new(seed, element, random.i32(1..40), random.i32(24..48));
        let mut image = network.convolve(network.input, Window::SAME_3X3, 16);
        let mut outputs = Vec::new();
        for _ in 0..random.usize(1..6) {
            // A tensor that is also an output must stay whole.
            outputs.extend((random.u8(..8) == 0).then_some(image.tensor));
            image = network.any_layer(image);
        }
        outputs.push(image.tensor);
        let (model, input) = network.finish(&outputs);
        shrunk += usize::from(check(&model, &[input], &format!("seed {seed}")) < 0.8);
    }
    assert!(shrunk > 100, "only {shrunk} networks had blocks that saved much");
}

#[test]
fn a_block_can_be_stopped_between_its_rows() {
    let (model, _) = inverted_residuals();
    let polls = std::cell::Cell::new(0);
    let should_stop = || polls.replace(polls.get() + 1) == 20;
    let mut host = Host::default();
    host.should_stop = Some(&should_stop);
    let outcome = with_firmware(&model, &Needs::of(&model).unwrap(), |mut interpreter| interpreter.invoke_on(host));
    assert_eq!(outcome, Err(Error::Stopped));
}

#[test]
fn published_image_models_fit_their_arenas() {
    let Some(models) = corpus() else { return };
    let arenas = [("mlperf_vww_i8", 44_000), ("tflm_person_detect_i8", 38_000), ("mobilenet_v2_224_i8", 600_000)];
    let mut checked = 0;
    for model in models {
        let Some((_, most)) = arenas.iter().find(|(name, _)| *name == model.name) else { continue };
        let needs = Needs::of(&model.bytes).unwrap();
        let arena = needs.arena_bytes(Planning::AtBuild);
        assert!(arena <= *most, "{} needs {arena} bytes", model.name);
        let case = &model.runs[0][0];
        assert!(with_firmware(&model.bytes, &needs, |interpreter| outputs(interpreter, &case.inputs)) == case.expected);
        checked += 1;
    }
    assert_eq!(checked, arenas.len());
}
