//! Limits, deadlines and cancelling.

use std::thread;
use std::time::{Duration, Instant};

use edgerun::TensorType::Float32;
use edgerun::{Error, ErrorKind, Interrupt, Limit, Model, Options, Session};
use edgerun_test_support::{Builtin, ModelBuilder, sample};

use crate::control::{branch, is_positive, number, rotation};
use crate::{load, run};

fn open(bytes: &[u8], options: &Options) -> Result<Session, Error> {
    Session::with_options(&Model::from_bytes(bytes)?, options)
}

#[track_caller]
fn passed<T: std::fmt::Debug>(outcome: Result<T, Error>) -> (Limit, u64) {
    match outcome {
        Err(Error::Limit { limit, needed, .. }) => (limit, needed),
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_limit_at_load_is_named_and_can_be_raised_to_what_is_needed() {
    let model = std::fs::read(sample("model.tflite")).unwrap();
    let arena = load(model.clone()).unwrap().arena_bytes() as u64;
    assert_eq!(passed(open(&model, &Options::new().limit(Limit::ArenaBytes, arena - 1))), (Limit::ArenaBytes, arena));
    open(&model, &Options::new().limit(Limit::ArenaBytes, arena)).unwrap();
    for limit in [Limit::Tensors, Limit::Operators] {
        let refusal = open(&model, &Options::new().limit(limit, 5));
        assert!(refusal.as_ref().unwrap_err().to_string().ends_with(&format!("the limit on {limit} is 5")));
        let (_, needed) = passed(refusal);
        assert_eq!(passed(open(&model, &Options::new().limit(limit, needed - 1))), (limit, needed));
        open(&model, &Options::new().limit(limit, needed)).unwrap();
    }
    let macs: u64 = load(model.clone()).unwrap().placement().iter().map(|placed| placed.macs).sum();
    assert_eq!(passed(open(&model, &Options::new().limit(Limit::MultiplyAdds, macs))).0, Limit::MultiplyAdds);
    open(&model, &Options::new().limit(Limit::MultiplyAdds, 2 * macs)).unwrap();
}

#[test]
fn a_small_file_cannot_ask_for_much_at_load() {
    let square = |model: &mut ModelBuilder, side: i32| {
        let (shape, one) = (model.ints(&[side, side]), number(model, 1.0));
        model.apply(Builtin::FILL, &[shape, one], Float32)
    };
    let mut model = ModelBuilder::default();
    let outputs = [(); 3].map(|()| square(&mut model, 10_000));
    assert_eq!(passed(load(model.finish(&[], &outputs))).0, Limit::ArenaBytes);

    let mut model = ModelBuilder::default();
    let matrix = square(&mut model, 7000);
    let product = model.apply(Builtin::BATCH_MATMUL, &[matrix, matrix], Float32);
    assert_eq!(passed(load(model.finish(&[], &[product]))).0, Limit::MultiplyAdds);

    let mut model = ModelBuilder::default();
    let input = model.tensor(Float32, &[1 << 20]);
    assert_eq!(passed(load(model.finish(&[input], &[input; 1000]))).0, Limit::ArenaBytes);

    // Loading cannot be interrupted, so a large product of constants waits for an invocation.
    for (side, is_folded) in [(8, true), (500, false)] {
        let mut model = ModelBuilder::default();
        let matrix = square(&mut model, side);
        let product = model.apply(Builtin::BATCH_MATMUL, &[matrix, matrix], Float32);
        assert_eq!(load(model.finish(&[], &[product])).unwrap().placement()[1].kernel == "folded", is_folded);
    }
}

/// Subgraphs that each branch to the next one either way, so that the last is reached in `2^depth` ways.
fn doubling(depth: i32) -> Vec<u8> {
    let mut model = ModelBuilder::default();
    for callee in 1..=depth {
        let input = model.tensor(Float32, &[1]);
        let condition = is_positive(&mut model, input);
        let output = branch(&mut model, &[condition, input], [callee; 2]);
        model.end_subgraph(&[input], &[output]);
    }
    let input = model.tensor(Float32, &[1]);
    let output = model.apply(Builtin::NEG, &[input], Float32);
    model.finish(&[input], &[output])
}

#[test]
fn calls_are_limited_in_depth_and_in_number() {
    assert_eq!(run(&mut open(&doubling(4), &Options::new().limit(Limit::Nesting, 4)).unwrap(), &[3.0]), [-3.0]);
    assert_eq!(passed(open(&doubling(4), &Options::new().limit(Limit::Nesting, 3))), (Limit::Nesting, 4));
    assert_eq!(passed(load(doubling(500))), (Limit::Nesting, 17));
    let deep = Options::new().limit(Limit::Nesting, u64::MAX);
    assert_eq!(passed(open(&doubling(500), &deep)), (Limit::Nesting, 101));
    assert_eq!(passed(open(&doubling(60), &deep.clone().limit(Limit::Operators, 1000))), (Limit::Operators, 1001));
    assert_eq!(passed(open(&doubling(60), &deep)).0, Limit::Tensors);
}

/// A session whose next invocation would loop for ever.
fn endless(options: Options) -> Session {
    let mut session = open(&rotation(), &options).unwrap();
    session.input_mut(0).unwrap()[0] = f32::INFINITY;
    session
}

fn unlimited() -> Options {
    Options::new().limit(Limit::LoopIterations, u64::MAX).limit(Limit::MultiplyAdds, u64::MAX)
}

#[test]
fn a_loop_is_limited_in_turns_and_in_work() {
    assert_eq!(passed(endless(Options::new()).invoke()), (Limit::LoopIterations, 1_000_001));
    assert_eq!(passed(endless(Options::new().limit(Limit::MultiplyAdds, 5000)).invoke()).0, Limit::MultiplyAdds);
    let mut session = endless(Options::new().limit(Limit::LoopIterations, 3));
    assert_eq!(passed(session.invoke()), (Limit::LoopIterations, 4));
    // Each invocation starts counting afresh.
    assert_eq!([run(&mut session, &[3.0]), run(&mut session, &[3.0])], [[1.0, 2.0, 3.0, 9.0]; 2]);
}

#[test]
fn an_invocation_ends_at_its_deadline_and_leaves_no_outputs() {
    let mut session = endless(unlimited());
    let error =
        session.invoke_until(&Interrupt::new().with_deadline(Instant::now() + Duration::from_millis(5))).unwrap_err();
    assert!(matches!(error, Error::DeadlinePassed) && error.kind() == ErrorKind::Interrupted);
    assert!(matches!(session.output_bytes(0), Err(Error::NoResult)));
    assert_eq!(run(&mut session, &[1.0]), [2.0, 3.0, 1.0, 9.0]);

    let mut session = endless(unlimited().time_limit(Duration::from_millis(5)));
    assert!(matches!(session.invoke(), Err(Error::DeadlinePassed)));
    assert_eq!(run(&mut endless(unlimited().time_limit(Duration::MAX)), &[0.0]), [1.0, 2.0, 3.0, 9.0]);
}

#[test]
fn another_thread_can_cancel_an_invocation() {
    let (mut session, interrupt) = (endless(unlimited()), Interrupt::new());
    let outcome = thread::scope(|scope| {
        let running = scope.spawn(|| session.invoke_until(&interrupt));
        thread::sleep(Duration::from_millis(5));
        interrupt.clone().cancel();
        running.join().unwrap()
    });
    assert!(matches!(outcome, Err(Error::Cancelled)));
    session.input_mut(0).unwrap()[0] = 1f32;
    session.invoke_until(&Interrupt::new()).unwrap();
}

#[test]
fn memory_grows_in_step_with_the_graph() {
    let arena = |length: usize| {
        let mut model = ModelBuilder::default();
        let input = model.tensor(Float32, &[256]);
        let output = (0..length).fold(input, |last, _| model.apply(Builtin::ADD, &[last, input], Float32));
        let mut session = load(model.finish(&[input], &[output])).unwrap();
        assert_eq!(run(&mut session, &[1.0; 256]), [length as f32 + 1.0; 256]);
        session.arena_bytes()
    };
    // Each operator adds a step, and no tensor.
    assert!(arena(10_000) - arena(1000) < 9000 * 200);
}

#[test]
fn first_values_are_still_given_after_an_invocation_that_was_stopped() {
    use edgerun_core::{Arena, Host, Interpreter, OperatorSet, Target};
    let (model, mut arena) = (crate::graphs::accumulator(), Arena::<4096>::new());
    let mut interpreter = Interpreter::new(&model, OperatorSet::ALL, Target::reference(), &mut arena).unwrap();
    let steps = std::cell::Cell::new(0);
    let (after_one_step, mut host) = (|| steps.replace(steps.get() + 1) == 1, Host::default());
    host.should_stop = Some(&after_one_step);
    assert_eq!(interpreter.invoke_on(host), Err(edgerun_core::Error::Stopped));
    interpreter.input_mut(0).unwrap().fill(0);
    interpreter.invoke().unwrap();
    assert_eq!(interpreter.output(0).unwrap(), 100f32.to_le_bytes());
}

#[test]
fn nodes_that_wait_to_be_folded_count_against_the_limit() {
    let mut model = ModelBuilder::default();
    let constant = number(&mut model, 1.0);
    model.apply(Builtin::PACK, &vec![constant; 400_000], Float32);
    let input = model.tensor(Float32, &[1]);
    let refusal = open(&model.finish(&[input], &[input]), &Options::new().limit(Limit::ArenaBytes, 4_000_000));
    assert_eq!(passed(refusal).0, Limit::ArenaBytes);
}
