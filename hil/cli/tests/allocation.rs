//! A warm inference on a simulated stick allocates nothing, on any thread. The count is for the whole process, so this
//! runs without the harness.

mod rig;

use std::alloc::System;

use edgerun_edgetpu::Link;
use edgerun_session::{Pipeline, Session};
use rig::*;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, Stats, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Calls `work` until `is_warm`, and counts the next call.
fn check(name: &str, is_warm: impl Fn() -> bool, mut work: impl FnMut()) {
    work();
    eventually("every stick has run", || is_warm() || (work(), false).1);
    let region = Region::new(ALLOCATOR);
    work();
    assert_eq!(region.change(), Stats::default(), "{name}");
}

fn check_pipeline(name: &str, rig: &Rig, mut pipeline: Pipeline) {
    let frame = inputs(pipeline.inputs(), 0);
    let is_warm = || rig.sticks.iter().all(|stick| stick.counters().inferences > 0);
    check(name, is_warm, || {
        for _ in 0..20 {
            if pipeline.is_full() {
                pipeline.receive().unwrap().unwrap().output_bytes(0).unwrap();
            }
            pipeline.submit(&frame).unwrap();
        }
        while pipeline.receive().map(Result::unwrap).is_some() {}
    });
}

fn main() {
    for link in [Link::Usb3, Link::Usb2] {
        let loading = Region::new(ALLOCATOR);
        let rig = Rig::new(&[link]);
        assert!(loading.change().allocations > 0, "the allocator is not being counted");
        let open = |name| Session::with_options(&rig.model(name), &rig.auto()).unwrap();
        for name in [TINY, CLASSIFIER, MOVENET, DEEPLAB, DEEPLAB_WITH_SCRATCH] {
            let mut session = open(name);
            check(&name.file_name(), || true, || session.invoke().unwrap());
        }
        let mut sessions = [TINY, CLASSIFIER].map(open);
        check("taking turns", || true, || sessions.iter_mut().for_each(|session| session.invoke().unwrap()));

        let rig = Rig::new(&[link; 2]);
        check_pipeline("a pool", &rig, Pipeline::pool(&rig.model(CLASSIFIER), &rig.auto()).unwrap());
        let rig = Rig::new(&[link; 3]);
        check_pipeline("segments", &rig, Pipeline::of_segments(&rig.segments(), &rig.auto()).unwrap());
    }
    println!("no warm inference on a simulated stick allocated");
}
