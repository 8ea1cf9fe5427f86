//! Other input shapes for a session that exists.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use edgerun::TensorType::{Float16, Float32, Int32};
use edgerun::custom::{CustomCall, CustomNode, CustomOperator};
use edgerun::{Device, Error, ErrorKind, InputKey, Limit, Model, Options, Session};
use edgerun_test_support::{Builtin, Field, ModelBuilder, npy_data, sample, variables};

use crate::graphs::handle;
use crate::run;

fn list(model: &mut ModelBuilder, name: &str) -> i32 {
    let tensor = model.tensor(Float32, &[1]);
    model.set(tensor, 3, Field::Text(name.into()));
    model.set(tensor, 7, Field::Ints(vec![-1]));
    tensor
}

/// `left + right`, for lists of any length.
fn adder() -> Session {
    let mut model = ModelBuilder::default();
    let inputs = ["left", "right"].map(|name| list(&mut model, name));
    let sum = model.apply(Builtin::ADD, &inputs, Float32);
    crate::load(model.finish(&inputs, &[sum])).unwrap()
}

/// Gives the number of its calls, which it keeps in its state, and counts how often it is planned.
#[derive(Clone, Default)]
struct Counter {
    preparations: Arc<AtomicUsize>,
}

impl CustomOperator for Counter {
    fn name(&self) -> &str {
        "Counter"
    }

    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str> {
        self.preparations.fetch_add(1, Ordering::Relaxed);
        node.request_state(1);
        Ok(())
    }

    fn invoke(&self, call: CustomCall) -> Result<(), &'static str> {
        call.state[0] += 1;
        call.outputs[0].copy_from_slice(&f32::from(call.state[0]).to_le_bytes());
        Ok(())
    }
}

impl Counter {
    fn session(&self, options: Options) -> Session {
        let mut model = ModelBuilder::default();
        let input = list(&mut model, "input");
        let count = model.tensor(Float32, &[1]);
        model.custom("Counter", &[], &[input], &[count]);
        let model = Model::from_bytes(model.finish(&[input], &[count])).unwrap();
        Session::with_options(&model, &options.custom_operator(self.clone())).unwrap()
    }

    /// Resizes `session` to `length`, and tells whether that took planning.
    fn plans(&self, session: &mut Session, length: usize) -> bool {
        let before = self.preparations.load(Ordering::Relaxed);
        session.resize(&[(0, &[length])]).unwrap();
        self.preparations.load(Ordering::Relaxed) > before
    }
}

#[test]
fn inputs_are_resized_by_position_or_by_name_and_several_at_once() {
    let mut session = adder();
    session.resize(&[(InputKey::from(0), &[3]), (InputKey::from("right"), &[3])]).unwrap();
    session.set_input(1, &[10_f32, 20.0, 30.0]).unwrap();
    assert_eq!(run(&mut session, &[1.0, 2.0, 3.0]), [11.0, 22.0, 33.0]);

    session.resize(&[("left", &[7]), ("left", &[1])]).unwrap();
    assert!(matches!(session.output_bytes(0), Err(Error::NoResult)));
    assert_eq!(session.input::<f32>(0).unwrap(), [0.0]);
    assert_eq!(run(&mut session, &[5.0]), [15.0, 25.0, 35.0]);

    // The cached workspace has other values in both inputs.
    session.set_input(1, &[4_f32; 3]).unwrap();
    session.resize(&[(0, &[3])]).unwrap();
    assert_eq!([0, 1].map(|index| session.input::<f32>(index).unwrap()), [[0.0; 3], [4.0; 3]]);
}

#[test]
fn nothing_changes_after_an_error_or_for_the_same_shape() {
    let mut session = adder();
    session.resize(&[(0, &[2]), (1, &[2])]).unwrap();
    run(&mut session, &[1.0, 2.0]);
    let refusals: [(InputKey, &[usize], ErrorKind); 5] = [
        ("middle".into(), &[2], ErrorKind::Usage),
        (2.into(), &[2], ErrorKind::Usage),
        (0.into(), &[0], ErrorKind::Usage),
        (0.into(), &[2, 1], ErrorKind::Usage),
        (0.into(), &[3], ErrorKind::Model),
    ];
    for (input, shape, kind) in refusals {
        assert_eq!(session.resize(&[(&input, shape)]).unwrap_err().kind(), kind, "{input} as {shape:?}");
    }
    session.resize(&[(0, &[2])]).unwrap();
    assert_eq!(session.input::<f32>(0).unwrap(), [1.0, 2.0]);
    assert_eq!(session.output::<f32>(0).unwrap(), [1.0, 2.0]);
}

#[test]
fn every_batch_gives_the_golden_with_the_sessions_settings() {
    let model = Model::open(sample("model.tflite")).unwrap();
    let input = npy_data(&sample("input.npy"));
    let expected = npy_data(&sample("expected.npy"));
    let options = Options::like_tensorflow_lite().threads(3);
    let pinned = options.clone().place("0=cpu:reference".parse().unwrap());
    for options in [options.clone(), options.device(Device::CpuReference), pinned] {
        let mut session = Session::with_options(&model, &options).unwrap();
        let settings = |session: &Session| (session.device(), session.threads(), session.placement()[0].device.clone());
        let before = settings(&session);
        for batch in [2, 1, 3, 2] {
            session.resize(&[(0, &[batch, 64, 64, 3])]).unwrap();
            session.set_input_bytes(0, &input.repeat(batch)).unwrap();
            session.invoke().unwrap();
            assert_eq!(session.output_bytes(0).unwrap(), expected.repeat(batch));
            assert_eq!(settings(&session), before);
        }
    }
}

#[test]
fn a_fork_and_a_move_have_the_new_shapes() {
    let mut session = adder();
    session.resize(&[(0, &[2])]).unwrap();
    assert_eq!(session.fork().unwrap().outputs()[0].shape, [2]);
    session.move_to(Device::CpuReference).unwrap();
    assert_eq!(session.outputs()[0].shape, [2]);
    session.resize(&[(0, &[1])]).unwrap();
    assert_eq!(session.device(), Device::CpuReference);
}

#[test]
fn resource_variables_outlast_resizes_and_a_reset_reaches_cached_shapes() {
    let model = Model::from_bytes(variables::model()).unwrap();
    for options in [Options::new(), Options::like_tensorflow_lite()] {
        let mut session = Session::with_options(&model, &options).unwrap();
        for (length, total) in [(1, 101.0), (2, 103.0), (1, 104.0), (2, 106.0)] {
            session.resize(&[(0, &[length])]).unwrap();
            assert_eq!(run(&mut session, &vec![1.0; length]), [total]);
        }
        session.reset();
        session.resize(&[(0, &[1])]).unwrap();
        assert_eq!(run(&mut session, &[1.0]), [101.0]);
    }
}

#[test]
fn other_state_outlasts_a_resize_except_like_tensorflow_lite() {
    for (options, expected) in [(Options::new(), [1.0, 2.0, 3.0]), (Options::like_tensorflow_lite(), [1.0; 3])] {
        let mut session = Counter::default().session(options);
        let counts = [1, 2, 1].map(|length| {
            session.resize(&[(0, &[length])]).unwrap();
            run(&mut session, &vec![0.0; length])[0]
        });
        assert_eq!(counts, expected);
    }
}

#[test]
fn a_variable_that_changes_its_size_starts_anew_and_the_others_stay() {
    let mut model = ModelBuilder::default();
    let inputs = ["growing", "fixed"].map(|name| list(&mut model, name));
    let outputs = [("growing", inputs[0]), ("fixed", inputs[1])].map(|(name, input)| {
        // The first assignment gives the variable its size, in a branch that the data never takes.
        let variable = handle(&mut model, name);
        let limit = model.constant(Float32, &[1], &[1e9_f32]);
        let never = model.apply(Builtin::GREATER, &[inputs[1], limit], edgerun::TensorType::Bool);
        let subgraphs = if name == "growing" { [1, 2] } else { [3, 4] };
        crate::control::branch(&mut model, &[never, variable, input], subgraphs);
        let before = model.apply(Builtin::READ_VARIABLE, &[variable], Float32);
        model.operator(Builtin::ASSIGN_VARIABLE, &[variable, input], &[]);
        before
    });
    model.end_subgraph(&inputs, &outputs);
    for assigns in [true, false, true, false] {
        let variable = model.tensor(edgerun::TensorType::Resource, &[]);
        let input = list(&mut model, "input");
        if assigns {
            model.operator(Builtin::ASSIGN_VARIABLE, &[variable, input], &[]);
        }
        model.end_subgraph(&[variable, input], &[input]);
    }
    let mut session = crate::load(model.finish(&[], &[])).unwrap();
    session.set_input(1, &[7_f32]).unwrap();
    run(&mut session, &[5.0]);
    assert_eq!(run(&mut session, &[5.0]), [5.0]);
    for length in [5, 1] {
        session.resize(&[("growing", &[length])]).unwrap();
        assert_eq!(run(&mut session, &vec![6.0; length]), vec![0.0; length]);
        assert_eq!(session.output::<f32>(1).unwrap(), [7.0]);
    }
}

#[test]
fn the_least_recently_used_of_eight_earlier_shapes_is_dropped() {
    let counter = Counter::default();
    let mut session = counter.session(Options::new());
    assert!((2..=9).all(|length| counter.plans(&mut session, length)));
    assert!(!counter.plans(&mut session, 1));
    assert!(counter.plans(&mut session, 10));
    assert!(![1, 3, 4, 5, 6, 7, 8, 9, 10].into_iter().any(|length| counter.plans(&mut session, length)));
    assert!(counter.plans(&mut session, 2));
}

#[test]
fn cached_shapes_stay_within_their_memory() {
    const FLOATS_IN_MEBIBYTE: usize = 1 << 18;
    let limited = Options::new().limit(Limit::ArenaBytes, 64 << 20);
    // Each shape takes 25 MiB: two fit in the cache, but only one beside the present shape within the limit.
    for (options, cached) in [(Options::new(), 2), (limited, 1)] {
        let counter = Counter::default();
        let mut session = counter.session(options);
        let length = |turn| 25 * FLOATS_IN_MEBIBYTE + turn;
        assert!((0..4).all(|turn| counter.plans(&mut session, length(turn))));
        assert_eq!(session.arena_bytes() >> 20, 25 * (1 + cached));
        assert!(!counter.plans(&mut session, length(3 - cached)));
        assert!(counter.plans(&mut session, length(2 - cached)));
    }
}

/// A window that has one layout for images of any size, which one of 3 x 3 has not.
const FLAT: [i32; 2] = [1, 9];

/// A convolution over images of any size. Its weights are float16, or follow from the input's height.
fn convolution([height, width]: [i32; 2], weights_follow_shape: bool) -> Model {
    const CHANNELS: i32 = 64;
    let mut model = ModelBuilder::default();
    let input = model.tensor(Float32, &[1, 8, 8, CHANNELS]);
    model.set(input, 7, Field::Ints(vec![1, -1, -1, CHANNELS]));
    let shape = [CHANNELS, height, width, CHANNELS];
    // From 0.5 to 1, as float16.
    let halves = Vec::from_iter((0..shape.iter().product()).map(|index: i32| 0x3800 + (index * 37 % 1024) as u16));
    let halves = model.constant(Float16, &shape, &halves);
    let mut weights = model.apply(Builtin::DEQUANTIZE, &[halves], Float32);
    if weights_follow_shape {
        let sizes = model.apply(Builtin::SHAPE, &[input], Int32);
        let axis = model.ints(&[1]);
        let height = model.apply(Builtin::GATHER, &[sizes, axis], Int32);
        let height = model.apply(Builtin::CAST, &[height], Float32);
        weights = model.apply(Builtin::MUL, &[weights, height], Float32);
    }
    let output = model.apply(Builtin::CONV_2D, &[input, weights], Float32);
    model.options(1, &[(1, Field::Int(1)), (2, Field::Int(1))]);
    Model::from_bytes(model.finish(&[input], &[output])).unwrap()
}

/// Resizes a session of `model` through several shapes, each of which must answer as a new session does. It returns the
/// bytes that the second shape has added.
fn growth_through_shapes(model: &Model) -> usize {
    let answer = |session: &mut Session| {
        session.input_mut::<f32>(0).unwrap().iter_mut().zip(0..).for_each(|(value, at)| *value = (at % 7) as f32);
        session.invoke().unwrap();
        session.output::<f32>(0).unwrap().to_vec()
    };
    let options = Options::new().threads(1);
    let mut session = Session::with_options(model, &options).unwrap();
    let mut sizes = vec![session.arena_bytes()];
    // More than the cache holds, so that the plan which packed the weights is dropped from it.
    for side in [6, 1, 2, 3, 4, 5, 7, 9, 10, 11, 12, 13, 8] {
        let shape = [1, side, side + 1, 64];
        session.resize(&[(0, &shape[..])]).unwrap();
        let mut fresh = Session::with_options(model, &options.clone().input_shape(0, &shape)).unwrap();
        assert!(answer(&mut session) == answer(&mut fresh), "at a side of {side}");
        sizes.push(session.arena_bytes());
    }
    sizes[1] - sizes[0]
}

const PACKED_BYTES: usize = 64 * 9 * 64 * size_of::<f32>();

#[test]
fn a_new_shape_does_not_pack_the_weights_again() {
    assert!(growth_through_shapes(&convolution(FLAT, false)) < PACKED_BYTES / 3);
}

#[test]
fn a_window_that_changes_its_method_with_the_shape_answers_as_a_new_session_does() {
    growth_through_shapes(&convolution([3, 3], false));
}

#[test]
fn a_limit_that_only_the_plainer_kernels_keep_is_enough() {
    let model = convolution([3, 3], false);
    let limit = 2 * PACKED_BYTES;
    let options = Options::new().threads(1);
    assert!(Session::with_options(&model, &options).unwrap().arena_bytes() > limit);
    let limited = Session::with_options(&model, &options.limit(Limit::ArenaBytes, limit as u64)).unwrap();
    assert!(limited.arena_bytes() <= limit);
}

#[test]
fn weights_that_follow_from_a_shape_are_packed_for_each() {
    assert!(growth_through_shapes(&convolution(FLAT, true)) > PACKED_BYTES);
}

#[test]
fn weights_that_an_input_reshapes_are_packed_for_each_shape() {
    let mut model = ModelBuilder::default();
    let image = model.tensor(Float32, &[1, 2, 2, 4]);
    let template = model.tensor(Float32, &[4, 2, 3, 4]);
    model.set(template, 7, Field::Ints(vec![4, -1, -1, 4]));
    let weights = model.constant(Float32, &[96], &Vec::from_iter((0..96u8).map(f32::from)));
    let shape = model.apply(Builtin::SHAPE, &[template], Int32);
    let filter = model.apply(Builtin::RESHAPE, &[weights, shape], Float32);
    let output_shape = model.ints(&[1, 6, 6, 4]);
    let output = model.apply(Builtin::TRANSPOSE_CONV, &[output_shape, filter, image], Float32);
    // With a stride of 3, filters of 2 x 3 and of 3 x 2 have one layout.
    model.options(49, &[(1, Field::Int(3)), (2, Field::Int(3))]);
    let model = Model::from_bytes(model.finish(&[image, template], &[output])).unwrap();
    let [fast, reference] = [Device::Cpu, Device::CpuReference].map(|device| {
        let mut session = Session::with_options(&model, &Options::new().device(device)).unwrap();
        session.resize(&[(1, &[4, 3, 2, 4][..])]).unwrap();
        session.input_mut::<f32>(0).unwrap().fill(1.0);
        session.invoke().unwrap();
        session.output::<f32>(0).unwrap().to_vec()
    });
    assert_eq!(fast, reference);
}

#[test]
fn borrowed_weights_count_against_the_limit() {
    let options = Options::new().threads(1).limit(Limit::ArenaBytes, 2 * PACKED_BYTES as u64);
    let mut session = Session::with_options(&convolution(FLAT, false), &options).unwrap();
    // The input and the output together are a little larger than the weights.
    let refusal = session.resize(&[(0, &[1, 18, 18, 64][..])]).unwrap_err();
    assert!(matches!(refusal, Error::Limit { limit: Limit::ArenaBytes, .. }), "{refusal}");
}
