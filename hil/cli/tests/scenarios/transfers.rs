//! Transfers that are in flight together. Times here are those of the simulated link, and the same on every machine.

use std::time::Duration;

use edgerun_edgetpu::Link;
use edgerun_session::{Model, Session};
use edgerun_simulated_stick::{Fault, Timing};

use crate::rig::*;

#[test]
fn messages_and_the_reads_after_them_share_one_round_trip() {
    let round_trip = Duration::from_millis(1);
    for link in [Link::Usb3, Link::Usb2] {
        let rig = Rig::new(&[link]);
        rig.sticks[0].set_timing(Timing { round_trip, ..Timing::default() });
        let mut session = rig.session(TINY);
        session.invoke().unwrap();
        let before = rig.sticks[0].counters().waited;
        session.invoke().unwrap();
        assert_eq!(rig.sticks[0].counters().waited - before, round_trip, "{link}");
    }
}

#[test]
fn reads_are_renewed_while_a_write_waits_for_them() {
    for (name, link) in [(MOVENET, Link::Usb2), (DEEPLAB_WITH_SCRATCH, Link::Usb3)] {
        let expected = answers(&mut Rig::new(&[link]).session(name), 2);
        let rig = Rig::new(&[link]);
        rig.sticks[0].hold_writes_while_output_waits();
        let mut session = rig.session(name);
        session.invoke().unwrap();
        rig.sticks[0].inject(Fault::ShortPacket, 0);
        assert!(answers(&mut session, 2) == expected, "{name:?}");
    }
}

#[test]
fn the_operators_of_one_model_keep_their_weights() {
    let rig = Rig::new(&[Link::Usb3]);
    let model = Model::from_bytes(with_two_operators()).unwrap();
    rig.bus.learn(&model).unwrap();
    answers(&mut Session::with_options(&model, &rig.strict()).unwrap(), 3);
    assert_eq!((rig.weight_loads(), rig.sticks[0].counters().inferences), (vec![2], 6));
}
