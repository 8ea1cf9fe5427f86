//! The sensor, and the clock that follows it.

use std::time::Duration;

use edgerun_edgetpu::host::Verdict;
use edgerun_edgetpu::{Clock, Link};
use edgerun_session::Stick;

use crate::rig::*;

#[test]
fn the_clock_falls_from_85_degrees_and_rises_again_5_degrees_lower() {
    let celsius = [84.0, 85.1, 81.0, 96.0, 88.0, 79.0];
    let cases = [
        (Clock::Max, [500.0, 250.0, 250.0, 62.5, 125.0, 500.0]),
        (Clock::Standard, [250.0, 125.0, 125.0, 62.5, 62.5, 250.0]),
    ];
    for (clock, megahertz) in cases {
        let mut rig = Rig::new(&[Link::Usb3]);
        rig.driver = rig.another_driver(|settings| settings.clock = clock);
        let (stick, mut session) = (&rig.sticks[0], rig.session(TINY));
        let expected = answer(&mut session, 0).unwrap();
        let found = celsius.map(|celsius| {
            stick.set_temperature(Some(celsius));
            stick.idle(Duration::from_secs(3));
            assert_eq!(answer(&mut session, 0).unwrap(), expected);
            stick.megahertz().unwrap()
        });
        assert_eq!((found, rig.weight_loads()), (megahertz, vec![1]));
    }
}

#[test]
fn a_sensor_that_never_converts_gives_no_temperature_and_stops_nothing() {
    let rig = Rig::new(&[Link::Usb3]);
    rig.sticks[0].set_temperature(None);
    let diagnosis = rig.driver.diagnose(Stick::Any).remove(0);
    let chip = diagnosis.checks.last().unwrap();
    assert!(chip.verdict == Verdict::Warning && !chip.finding.contains("°C"), "{diagnosis:?}");

    let mut session = rig.session(TINY);
    let waits = [(); 3].map(|()| {
        session.invoke().unwrap();
        rig.sticks[0].idle(Duration::from_secs(3));
        rig.sticks[0].counters().paused
    });
    assert_eq!(waits[1], waits[2], "only the first reading is waited for");
    assert!(session.temperature().is_err());
}
