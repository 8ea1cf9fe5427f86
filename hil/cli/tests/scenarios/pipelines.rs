//! Pools and pipelines of segments.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use edgerun_core::CustomCall;
use edgerun_edgetpu::Link;
use edgerun_session::{Device, ErrorKind, Model, Options, Pipeline, Session};
use edgerun_simulated_stick::Fault;
use edgerun_test_support::{ModelBuilder, TensorType};

use crate::parts::{Operator, start_with_operator_of};
use crate::rig::*;

/// The detector's answers, from one segment after the other, each alone on a stick.
fn segment_by_segment(count: u64) -> Vec<Tensors> {
    let rig = Rig::new(&[Link::Usb3; 3]);
    let open = |(index, model)| Session::with_options(model, &rig.auto().device(rig.device(index))).unwrap();
    let mut sessions = Vec::from_iter(rig.segments().iter().enumerate().map(open));
    let frame = |seed| {
        let image = (sessions[0].inputs()[0].name.clone(), inputs(sessions[0].inputs(), seed).remove(0));
        let (mut tensors, mut outputs) = (HashMap::from([image]), Vec::new());
        for session in &mut sessions {
            let inputs = Vec::from_iter(session.inputs().iter().map(|input| tensors[&input.name].clone()));
            outputs = run(session, &inputs).unwrap();
            tensors.extend(session.outputs().iter().map(|output| output.name.clone()).zip(outputs.clone()));
        }
        outputs
    };
    let all = Vec::from_iter((0..count).map(frame));
    assert!(all.windows(2).all(|pair| pair[0] != pair[1]));
    all
}

#[test]
fn the_detector_runs_on_three_sticks_in_order() {
    let expected = segment_by_segment(16);
    let rig = Rig::new(&[Link::Usb3, Link::Usb2, Link::Usb3]);
    let mut pipeline = Pipeline::of_segments(&rig.segments(), &rig.strict()).unwrap();
    let devices = Vec::from([0, 1, 2].map(|index| rig.device(index)));
    let served = Vec::from_iter(stream(&mut pipeline, 0..16).into_iter().map(Result::unwrap));
    assert_eq!(served, Vec::from_iter(expected.into_iter().map(|outputs| (outputs, devices.clone()))));
    assert_eq!(rig.weight_loads(), [1, 1, 1]);
}

#[test]
fn segments_on_one_stick_load_their_weights_at_every_switch() {
    let expected = segment_by_segment(6);
    let rig = Rig::new(&[Link::Usb3]);
    let mut pipeline = Pipeline::of_segments(&rig.segments(), &rig.strict()).unwrap();
    for seed in 0..2 {
        assert_eq!(stream(&mut pipeline, [seed]).remove(0).unwrap().0, expected[seed as usize]);
    }
    assert_eq!(rig.weight_loads(), [6]);
    assert_eq!(Vec::from_iter(stream(&mut pipeline, 0..6).into_iter().map(|served| served.unwrap().0)), expected);
}

#[test]
fn a_frame_that_fails_in_one_segment_does_not_stop_the_next() {
    let expected = segment_by_segment(3);
    let rig = Rig::new(&[Link::Usb3; 3]);
    let mut pipeline = Pipeline::of_segments(&rig.segments(), &rig.strict()).unwrap();
    rig.sticks[1].inject(Fault::Unplug, 2);
    assert!(stream(&mut pipeline, 0..3).into_iter().all(|served| served.unwrap_err().kind() == ErrorKind::Device));
    rig.sticks[1].plug();
    eventually("the stick is back", || stream(&mut pipeline, [0])[0].is_ok());
    assert_eq!(Vec::from_iter(stream(&mut pipeline, 0..3).into_iter().map(|served| served.unwrap().0)), expected);
}

#[test]
fn a_pool_of_two_keeps_answering_when_one_is_pulled() {
    let rig = Rig::new(&[Link::Usb3; 2]);
    let expected = answers(&mut rig.session(CLASSIFIER), 12);
    let twins = answers(&mut Session::with_options(&rig.model(TWIN), &rig.auto()).unwrap(), 12);
    let mut pool = Pipeline::pool(&rig.model(CLASSIFIER), &rig.auto()).unwrap();
    assert_eq!(pool.devices(), [rig.device(0), rig.device(1)]);
    let mut serve = |expected: &[Tensors]| {
        let (outputs, devices): (Vec<_>, Vec<_>) = stream(&mut pool, 0..12).into_iter().map(Result::unwrap).unzip();
        assert!(outputs == expected);
        devices.concat()
    };

    // The frame that is on the stick when it is pulled goes to the other, and not to the twin.
    rig.sticks[0].inject(Fault::Unplug, 3);
    eventually("the stick is pulled", || (serve(&expected), rig.sticks[0].attachment()).1.is_none());
    assert_eq!(serve(&expected), vec![rig.device(1); 12]);
    rig.sticks[1].unplug();
    assert_eq!(serve(&twins), vec![Device::Cpu; 12]);

    rig.sticks.iter().for_each(|stick| stick.plug());
    for index in 0..2 {
        let is_back = |served: Served| served.unwrap().1 == [rig.device(index)];
        eventually("the stick is back", || stream(&mut pool, 0..12).into_iter().any(is_back));
    }
    assert!(Vec::from_iter(stream(&mut pool, 0..12).into_iter().map(|served| served.unwrap().0)) == expected);
}

/// The classifier, and then a CPU operator that gives the frame's first byte, its number. Frame 0 stays in that
/// operator until frame 2 has been through the stick.
fn overtaking(rig: &Rig) -> (Model, Options) {
    let (mut builder, [inputs, scores]) = start_with_operator_of(&rig.model(CLASSIFIER));
    let number = builder.tensor(TensorType::Uint8, &[1]);
    builder.custom("gate", &[], &[inputs[0], scores[0]], &[number]);
    let latest = Arc::new(AtomicU8::new(0));
    let invoke = move |call: CustomCall| {
        let number = call.input(0)[0];
        latest.fetch_max(number, Ordering::SeqCst);
        eventually("two later frames have run", || number > 0 || latest.load(Ordering::SeqCst) >= 2);
        call.outputs[0][0] = number;
    };
    let options = rig.strict().custom_operator(Operator { name: "gate", state_length: 0, invoke });
    (Model::from_bytes(builder.finish(&inputs, &[number])).unwrap(), options)
}

fn submit_numbered(pipeline: &mut Pipeline, numbers: std::ops::Range<u8>) {
    for number in numbers {
        pipeline.submit(&[vec![number; pipeline.inputs()[0].byte_count()]]).unwrap();
    }
}

fn receive_all(pipeline: &mut Pipeline) -> Vec<Option<u8>> {
    std::iter::from_fn(|| Some(pipeline.receive()?.ok().map(|answer| answer.output_bytes(0).unwrap()[0]))).collect()
}

#[test]
fn the_stick_runs_later_frames_while_the_cpu_works_on_one() {
    let rig = Rig::new(&[Link::Usb3]);
    let (model, options) = overtaking(&rig);
    let mut pool = Pipeline::pool(&model, &options).unwrap();
    submit_numbered(&mut pool, 0..3);
    assert_eq!(receive_all(&mut pool), [0, 1, 2].map(Some));
    assert_eq!(rig.weight_loads(), [1]);
}

#[test]
fn a_stage_with_state_sees_frames_in_order_though_they_overtake_or_fail() {
    let rig = Rig::new(&[Link::Usb3]);
    let (first, options) = overtaking(&rig);
    let mut builder = ModelBuilder::default();
    let [input, output] = [(); 2].map(|()| builder.tensor(TensorType::Uint8, &[1]));
    builder.custom("count", &[], &[input], &[output]);
    let invoke = |call: CustomCall| {
        call.outputs[0][0] = call.state[0];
        call.state[0] += 1;
    };
    let options = options.custom_operator(Operator { name: "count", state_length: 1, invoke });
    let segments = [first, Model::from_bytes(builder.finish(&[input], &[output])).unwrap()];
    let mut pipeline = Pipeline::of_segments(&segments, &options.devices([rig.device(0), Device::Cpu])).unwrap();
    submit_numbered(&mut pipeline, 0..3);
    assert_eq!(receive_all(&mut pipeline), [0, 1, 2].map(Some));

    rig.sticks[0].unplug();
    submit_numbered(&mut pipeline, 3..5);
    assert_eq!(receive_all(&mut pipeline), [None; 2]);
    rig.sticks[0].plug();
    eventually("the stick is back", || {
        submit_numbered(&mut pipeline, 5..6);
        receive_all(&mut pipeline)[0].inspect(|&count| assert_eq!(count, 3)).is_some()
    });
}

#[test]
fn segments_that_were_renamed_are_known_by_their_tensors() {
    let expected = segment_by_segment(3);
    // With two sticks, the first segment shares one with the last.
    for (count, loads) in [(1, &[9][..]), (2, &[6, 1])] {
        let rig = Rig::new(&vec![Link::Usb3; count]);
        let rename = |(index, model): (usize, &Model)| {
            let path = rig.folder.path().join(format!("part{index}_edgetpu.tflite"));
            std::fs::write(&path, model.bytes()).unwrap();
            Model::open(path).unwrap()
        };
        let segments = Vec::from_iter(rig.segments().iter().enumerate().map(rename));
        let mut pipeline = Pipeline::of_segments(&segments, &rig.strict()).unwrap();
        for (seed, expected) in (0..).zip(&expected) {
            assert!(stream(&mut pipeline, [seed]).remove(0).unwrap().0 == *expected, "frame {seed} is wrong");
        }
        assert_eq!(rig.weight_loads(), loads);
    }
}
