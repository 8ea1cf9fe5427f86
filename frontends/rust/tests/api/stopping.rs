//! Deadlines within an operator, and after the last one.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use edgerun::TensorType::{self, Float32, Int8, Int16};
use edgerun::custom::{CustomCall, CustomNode, CustomOperator};
use edgerun::{Error, Interrupt, Model, Options, Pipeline, Session};
use edgerun_core::{Arena, Cpu, Host, Interpreter, OperatorSet, Stop, Target, Threads};
use edgerun_test_support::{Builtin, Field, ModelBuilder};
use fastrand::Rng;

/// The types of values and of weights.
type Types = [TensorType; 2];
const FLOAT: Types = [Float32, Float32];
const DYNAMIC: Types = [Float32, Int8];
const BYTES: Types = [Int8, Int8];
const SHORTS: Types = [Int16, Int8];

/// A model of one operator, which takes ten million multiply-adds or more.
struct Layer {
    model: ModelBuilder,
    types: Types,
    input: i32,
    random: Rng,
}

impl Layer {
    fn new(types: Types, shape: &[i32]) -> Self {
        let mut model = ModelBuilder::default();
        let input = model.tensor(types[0], shape);
        model.quantize(input, 0.05, 0);
        Self { model, types, input, random: Rng::with_seed(1) }
    }

    /// Positive, as are the inputs, so that no result is zero.
    fn constant(&mut self, element: TensorType, shape: &[i32]) -> i32 {
        let count = shape.iter().product::<i32>() as usize;
        let tensor = self.model.constant(element, shape, &positive(element, count, &mut self.random));
        if element != Float32 {
            self.model.quantize(tensor, 0.001, 0);
        }
        tensor
    }

    fn weights(&mut self, shape: &[i32]) -> i32 {
        self.constant(self.types[1], shape)
    }

    fn state(&mut self, element: TensorType, shape: &[i32]) -> i32 {
        let tensor = self.model.tensor(element, shape);
        self.model.set(tensor, 5, Field::Byte(1));
        self.model.quantize(tensor, 0.001, 0);
        tensor
    }

    /// `tag` and `options` are in the schema's numbers.
    fn finish(mut self, builtin: Builtin, inputs: &[i32], tag: u8, options: &[(u16, Field)]) -> Vec<u8> {
        let output = self.model.apply(builtin, inputs, self.types[0]);
        self.model.options(tag, options);
        self.model.quantize(output, 0.05, 0);
        self.model.finish(&[self.input], &[output])
    }
}

fn positive(element: TensorType, count: usize, random: &mut Rng) -> Vec<u8> {
    let value = |_| match (element, random.u8(50..100)) {
        (Float32, value) => (f32::from(value) / 100.0).to_le_bytes().to_vec(),
        (Int16, value) => vec![value, 0],
        (_, value) => vec![value],
    };
    (0..count).flat_map(value).collect()
}

const UNIT_STRIDES: [(u16, Field); 2] = [(1, Field::Int(1)), (2, Field::Int(1))];

fn conv(types: Types, [batch, height, width]: [i32; 3]) -> Vec<u8> {
    let mut layer = Layer::new(types, &[batch, height, width, 32]);
    let inputs = [layer.input, layer.weights(&[32, 3, 3, 32])];
    layer.finish(Builtin::CONV_2D, &inputs, 1, &UNIT_STRIDES)
}

fn depthwise(types: Types) -> Vec<u8> {
    let mut layer = Layer::new(types, &[1, 512, 32, 32]);
    let inputs = [layer.input, layer.weights(&[1, 5, 5, 32])];
    layer.finish(Builtin::DEPTHWISE_CONV_2D, &inputs, 2, &UNIT_STRIDES)
}

fn transposed_conv(types: Types) -> Vec<u8> {
    let mut layer = Layer::new(types, &[1, 48, 48, 32]);
    let inputs = [layer.model.ints(&[1, 48, 48, 32]), layer.weights(&[32, 3, 3, 32]), layer.input];
    layer.finish(Builtin::TRANSPOSE_CONV, &inputs, 49, &UNIT_STRIDES)
}

fn fully_connected(types: Types, has_constant_weights: bool) -> Vec<u8> {
    let mut layer = Layer::new(types, &[256, 256]);
    let inputs = [layer.input, if has_constant_weights { layer.weights(&[256, 256]) } else { layer.input }];
    layer.finish(Builtin::FULLY_CONNECTED, &inputs, 8, &[])
}

fn batch_matmul(types: Types, batch: i32, side: i32) -> Vec<u8> {
    let mut layer = Layer::new(types, &[batch, side, side]);
    let inputs = [layer.input, if types == DYNAMIC { layer.weights(&[side, side]) } else { layer.input }];
    layer.finish(Builtin::BATCH_MATMUL, &inputs, 101, &[])
}

fn lstm(types: Types) -> Vec<u8> {
    const TANH: u8 = 4;
    let mut layer = Layer::new(types, &[1, 500, 64]);
    let mut inputs = [-1; 20];
    inputs[0] = layer.input;
    inputs[1..9].fill(layer.weights(&[64, 64]));
    inputs[12..16].fill(layer.constant(Float32, &[64]));
    inputs[18..].fill_with(|| layer.state(Float32, &[1, 64]));
    layer.finish(Builtin::UNIDIRECTIONAL_SEQUENCE_LSTM, &inputs, 71, &[(0, Field::Byte(TANH))])
}

fn svdf(types: Types) -> Vec<u8> {
    let mut layer = Layer::new(types, &[256, 256]);
    let [times, memory] = if types == BYTES { [Int16; 2] } else { [types[1], Float32] };
    let features = layer.weights(&[256, 256]);
    let inputs = [layer.input, features, layer.constant(times, &[256, 2]), -1, layer.state(memory, &[256, 512])];
    layer.finish(Builtin::SVDF, &inputs, 6, &[(0, Field::Int(1))])
}

fn pool(types: Types, builtin: Builtin) -> Vec<u8> {
    let layer = Layer::new(types, &[1, 64, 64, 16]);
    let options = [UNIT_STRIDES, [(3, Field::Int(16)), (4, Field::Int(16))]].concat();
    let input = layer.input;
    layer.finish(builtin, &[input], 5, &options)
}

/// Threads with a stop.
struct Stoppable<'a> {
    count: usize,
    stop: Stop<'a>,
}

impl Threads for Stoppable<'_> {
    fn count(&self) -> usize {
        self.count
    }

    fn broadcast(&self, job: &(dyn Fn() + Sync)) {
        std::thread::scope(|scope| {
            (1..self.count).for_each(|_| _ = scope.spawn(job));
            job();
        });
    }

    fn stop(&self) -> Stop<'_> {
        self.stop
    }
}

/// Runs from a fresh state with a stop that is due after `polls_allowed` polls, or with none.
fn invoke(
    interpreter: &mut Interpreter,
    count: usize,
    polls_allowed: Option<usize>,
) -> Result<(), edgerun_core::Error> {
    let polls = AtomicUsize::new(0);
    let is_due = || Some(polls.fetch_add(1, Ordering::Relaxed)) >= polls_allowed;
    let threads = Stoppable { count, stop: polls_allowed.map_or(Stop::never(), |_| Stop::when(&is_due)) };
    let mut host = Host::default();
    host.threads = &threads;
    interpreter.reset()?;
    interpreter.invoke_on(host)
}

#[track_caller]
fn check_stops_midway(name: &str, types: Types, model: &[u8]) {
    /// Room for the largest of these plans, with its workspace.
    const ARENA_BYTES: usize = 16 << 20;
    let isa = Cpu::best().isa();
    for (target, threads) in [(Target::reference(), 1), (Target::fast(isa, 1), 1), (Target::fast(isa, 3), 3)] {
        let case = format!("{name} in {types:?} for {target:?}");
        let mut memory = vec![0; ARENA_BYTES];
        let start = memory.as_ptr().align_offset(align_of::<Arena<0>>());
        let mut interpreter = Interpreter::new(model, OperatorSet::ALL, target, &mut memory[start..]).expect(&case);
        let input = interpreter.input_mut(0).unwrap();
        let count = input.len() / positive(types[0], 1, &mut Rng::new()).len();
        input.copy_from_slice(&positive(types[0], count, &mut Rng::with_seed(2)));

        // The first poll comes before the operator, and the second within it.
        assert_eq!(invoke(&mut interpreter, threads, Some(2)), Err(edgerun_core::Error::Stopped), "{case}");
        let nonzero_bytes = |output: &[u8]| output.iter().filter(|&&byte| byte != 0).count();
        let written = nonzero_bytes(interpreter.output(0).unwrap());

        invoke(&mut interpreter, threads, Some(usize::MAX)).expect(&case);
        let polled = interpreter.output(0).unwrap().to_vec();
        assert!(2 * written < nonzero_bytes(&polled), "{case}: {written} of {} bytes", nonzero_bytes(&polled));
        invoke(&mut interpreter, threads, None).expect(&case);
        assert!(interpreter.output(0).unwrap() == polled, "{case}");
    }
}

#[test]
fn convolutions_stop_midway() {
    for types in [FLOAT, DYNAMIC, BYTES, SHORTS] {
        check_stops_midway("an image", types, &conv(types, [1, 48, 48]));
        check_stops_midway("one long row", types, &conv(types, [1, 1, 2400]));
        check_stops_midway("many small images", types, &conv(types, [150, 4, 4]));
        check_stops_midway("depthwise", types, &depthwise(types));
        check_stops_midway("transposed", types, &transposed_conv(types));
    }
}

#[test]
fn matrix_products_stop_midway() {
    for types in [FLOAT, DYNAMIC, BYTES, SHORTS] {
        check_stops_midway("constant weights", types, &fully_connected(types, true));
    }
    for types in [FLOAT, BYTES] {
        check_stops_midway("computed weights", types, &fully_connected(types, false));
    }
    for types in [FLOAT, DYNAMIC, BYTES, [Int16, Int16]] {
        check_stops_midway("one large matrix", types, &batch_matmul(types, 1, 256));
        check_stops_midway("many small matrices", types, &batch_matmul(types, 400, 32));
    }
}

#[test]
fn recurrent_layers_stop_midway() {
    for types in [FLOAT, DYNAMIC] {
        check_stops_midway("LSTM", types, &lstm(types));
    }
    for types in [FLOAT, DYNAMIC, BYTES] {
        check_stops_midway("SVDF", types, &svdf(types));
    }
}

#[test]
fn pools_stop_midway() {
    for types in [FLOAT, BYTES] {
        check_stops_midway("average", types, &pool(types, Builtin::AVERAGE_POOL_2D));
        check_stops_midway("maximum", types, &pool(types, Builtin::MAX_POOL_2D));
    }
}

/// An operator that copies its input, and runs its closure meanwhile if that is not zero.
struct Slow<F>(F);

impl<F: Fn() + Send + Sync> CustomOperator for Slow<F> {
    fn name(&self) -> &str {
        "Slow"
    }

    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str> {
        node.set_output_shape(0, &[1]);
        Ok(())
    }

    fn invoke(&self, call: CustomCall) -> Result<(), &'static str> {
        let value = call.input(0)[0];
        if value != 0 {
            self.0();
        }
        call.outputs[0][0] = value;
        Ok(())
    }
}

/// Segments connect by the `names` of their input and output.
fn slow_model(names: [&str; 2]) -> Model {
    let mut model = ModelBuilder::default();
    let [input, output] = names.map(|name| {
        let tensor = model.tensor(Int8, &[1]);
        model.set(tensor, 3, Field::Text(name.into()));
        tensor
    });
    model.custom("Slow", &[], &[input], &[output]);
    Model::from_bytes(model.finish(&[input], &[output])).unwrap()
}

/// With an operator that takes at least `percent` of the time limit. A slow machine can only make it later.
fn sleeping(percent: u32) -> Options {
    let limit = Duration::from_millis(20);
    Options::new().time_limit(limit).custom_operator(Slow(move || std::thread::sleep(limit * percent / 100)))
}

#[test]
fn cancelling_during_the_last_operator_is_an_error_and_the_session_goes_on() {
    let interrupt = Interrupt::new();
    let clone = interrupt.clone();
    let options = Options::new().custom_operator(Slow(move || clone.cancel()));
    let mut session = Session::with_options(&slow_model(["x", "y"]), &options).unwrap();
    session.input_bytes_mut(0).unwrap()[0] = 7;
    assert!(matches!(session.invoke_until(&interrupt), Err(Error::Cancelled)));
    assert!(matches!(session.output_bytes(0), Err(Error::NoResult)));
    session.invoke().unwrap();
    assert_eq!(session.output_bytes(0).unwrap(), [7]);
}

#[test]
fn a_last_operator_that_ends_late_is_an_error() {
    let model = slow_model(["x", "y"]);
    let mut session = Session::with_options(&model, &sleeping(100)).unwrap();
    session.input_bytes_mut(0).unwrap()[0] = 1;
    assert!(matches!(session.invoke(), Err(Error::DeadlinePassed)));
    assert!(matches!(session.profile(), Err(Error::DeadlinePassed)));

    let mut pool = Pipeline::pool(&model, &sleeping(100)).unwrap();
    pool.submit(&[[1]]).unwrap();
    assert!(matches!(pool.receive(), Some(Err(Error::DeadlinePassed))));
}

#[test]
fn the_stages_of_a_pipeline_share_one_time_limit() {
    let segments = [slow_model(["x", "y"]), slow_model(["y", "z"])];
    let mut pipeline = Pipeline::of_segments(&segments, &sleeping(50)).unwrap();
    pipeline.submit(&[[1]]).unwrap();
    assert!(matches!(pipeline.receive(), Some(Err(Error::DeadlinePassed))));
}
