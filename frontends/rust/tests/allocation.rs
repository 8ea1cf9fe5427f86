//! `invoke`, and `resize` to a recent shape, allocate nothing, on any thread.
//!
//! The count is for the whole process, so this runs without the harness.

use std::alloc::System;

use edgerun::{Device, Model, Options, Session, Variables};
use edgerun_test_support::{corpus, generated, sample, variables};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, Stats, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn check(name: &str, model: &Model, inputs: &[Vec<u8>]) {
    for options in [Options::new().threads(1), Options::new().threads(3), Options::new().device(Device::CpuReference)] {
        let loading = Region::new(ALLOCATOR);
        let mut session = Session::with_options(model, &options).unwrap();
        assert!(loading.change().allocations > 0, "the allocator is not being counted");

        let running = Region::new(ALLOCATOR);
        for (index, input) in inputs.iter().enumerate() {
            session.input_bytes_mut(index).unwrap().copy_from_slice(input);
        }
        session.invoke().unwrap();
        session.output_bytes(0).unwrap();
        session.reset();
        assert_eq!(running.change(), Stats::default(), "{name} with {options:?}");
    }
}

fn check_resizing() {
    let model = Model::from_bytes(variables::model()).unwrap();
    let mut session = Session::with_options(&model, &Options::new().threads(2)).unwrap();
    session.resize(&[(0, &[5])]).unwrap();

    let running = Region::new(ALLOCATOR);
    for length in [1, 5, 1, 5] {
        session.resize(&[("add_x:0", &[length])]).unwrap();
        session.invoke().unwrap();
    }
    assert_eq!(running.change(), Stats::default(), "alternating between two shapes");
}

fn check_shared_variables() {
    let model = Model::from_bytes(variables::model()).unwrap();
    let variables = Variables::new();
    let mut sessions = ["add", "scale", "store"].map(|signature| {
        let mut session = Session::new(&model.with_signature(signature).unwrap()).unwrap();
        session.share_variables(&variables).unwrap();
        session.resize(&[(0, &[5])]).unwrap();
        session
    });

    let running = Region::new(ALLOCATOR);
    for length in [5, 1, 5] {
        for session in &mut sessions {
            session.resize(&[(0, &[length])]).unwrap();
            session.invoke().unwrap();
        }
        sessions[0].reset();
    }
    assert_eq!(running.change(), Stats::default(), "signatures that share their variables");
}

fn main() {
    check_resizing();
    check_shared_variables();
    check("the sample", &Model::open(sample("model.tflite")).unwrap(), &[]);
    for model in generated() {
        let inputs = Vec::from_iter(model.steps[0].inputs.iter().map(|input| input.0.clone()));
        check(&model.name, &Model::from_bytes(model.bytes).unwrap(), &inputs);
    }
    for model in corpus().into_iter().flatten() {
        check(&model.name, &Model::from_bytes(model.bytes).unwrap(), &model.runs[0][0].inputs);
    }
    println!("no invocation allocated");
}
