//! Whole graphs, and several of them on one stick.

use std::sync::Mutex;
use std::thread;

use edgerun_core::CustomCall;
use edgerun_edgetpu::{Link, OPERATOR_NAME};
use edgerun_session::{Device, ErrorKind, Model, Options, Session};

use crate::parts::{Operator, bare};
use crate::rig::*;

/// The oracle has the reference kernels and no driver. It hands the compiled operator alone to a stick of its own.
#[test]
fn the_operators_around_the_compiled_one_agree_with_the_reference_kernels() {
    for name in [DEEPLAB, DEEPLAB_WITH_SCRATCH, MOVENET] {
        let rig = Rig::new(&[Link::Usb3]);
        let other = Rig::new(&[Link::Usb2]);
        let model = other.model(name);
        let operator = Mutex::new(Session::with_options(&bare(&model), &other.strict()).unwrap());
        let invoke = move |call: CustomCall| {
            let outputs = run(&mut operator.lock().unwrap(), &[call.input(0).into()]).unwrap();
            call.outputs.iter_mut().zip(outputs).for_each(|(to, from)| to.copy_from_slice(&from));
        };
        let reference = Options::new().device(Device::CpuReference);
        let reference = reference.custom_operator(Operator { name: OPERATOR_NAME, state_length: 0, invoke });
        let expected = answers(&mut Session::with_options(&model, &reference).unwrap(), 2);

        let mut session = Session::with_options(&rig.model(name), &rig.strict().threads(2)).unwrap();
        assert!(answers(&mut session, 2) == expected, "{name:?}");
        let on = |device: Device| session.placement().iter().filter(|placed| placed.device == device).count();
        assert_eq!((on(rig.device(0)), on(Device::Cpu) + 1), (1, session.placement().len()), "{name:?}");
        assert!(on(Device::Cpu) >= 2, "{name:?}");
        assert_eq!((rig.weight_loads(), rig.sticks[0].counters().inferences), (vec![1], 2), "{name:?}");
    }
}

#[test]
fn inputs_keep_their_values() {
    let rig = Rig::new(&[Link::Usb3]);
    // Its operator takes int8, which travels with the top bit inverted.
    let mut session = Session::with_options(&bare(&rig.model(MOVENET)), &rig.strict()).unwrap();
    let first = answer(&mut session, 1).unwrap();
    assert!(run(&mut session, &[]).unwrap() == first);
    let given = inputs(session.inputs(), 1);
    assert!(session.input_bytes_mut(0).unwrap() == given[0]);
}

/// Runs `names` in turns on one stick, and returns how often that loaded weights.
fn take_turns(names: &[CoralModel], rounds: u64) -> u64 {
    let alone = |name| answers(&mut Rig::new(&[Link::Usb3]).session(name), rounds);
    let expected = Vec::from_iter(names.iter().copied().map(alone));
    let rig = Rig::new(&[Link::Usb3]);
    let mut sessions = Vec::from_iter(names.iter().map(|&name| rig.session(name)));
    for seed in 0..rounds {
        for (session, expected) in sessions.iter_mut().zip(&expected) {
            assert!(answer(session, seed).unwrap() == expected[seed as usize]);
        }
    }
    assert_eq!(rig.sticks[0].counters().wakes, 1);
    rig.weight_loads()[0]
}

#[test]
fn models_share_a_stick_and_co_compiled_ones_load_once() {
    assert_eq!(take_turns(&CO_COMPILED, 3), 2);
    assert_eq!(take_turns(&[CLASSIFIER, TINY], 3), 6);
    assert_eq!(take_turns(&[CO_COMPILED[0], CO_COMPILED[1], TINY], 3), 9);
}

#[test]
fn threads_share_a_stick_without_mixing_their_frames_up() {
    let rig = Rig::new(&[Link::Usb2]);
    let mut sessions = Vec::from([TINY, CLASSIFIER, CO_COMPILED[0]].map(|name| rig.session(name)));
    sessions.push(sessions[1].fork().unwrap());
    let expected = Vec::from_iter(sessions.iter_mut().map(|session| answers(session, 20)));
    thread::scope(|scope| {
        for (session, expected) in sessions.iter_mut().zip(expected) {
            scope.spawn(move || assert!(answers(session, 20) == expected));
        }
    });
}

#[test]
fn a_model_with_incomplete_hints_is_refused_before_any_traffic() {
    let rig = Rig::new(&[Link::Usb3]);
    for options in [rig.auto(), rig.strict()] {
        let error = Session::with_options(&Model::open(rig.path(LSTM)).unwrap(), &options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Model);
        assert!(error.to_string().contains("list of transfers is incomplete"), "{error}");
    }
    assert_eq!(rig.sticks[0].counters().transfers, 0);
}
