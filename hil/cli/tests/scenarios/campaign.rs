//! Seeded faults by the thousand. Whatever is reported as good must be the fault-free answer, or the twin's.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use edgerun_edgetpu::Link;
use edgerun_session::{Device, Error, ErrorKind, Model, Pipeline, Session};
use edgerun_simulated_stick::Fault;

use crate::parts::bare;
use crate::rig::*;

/// The models that share a stick, whether the classifier's twin may answer, and the faults on each kind of link.
const CASES: [(&[CoralModel], bool, u64); 7] = [
    (&[TINY], false, 2200),
    (&[CLASSIFIER], true, 700),
    (&[CLASSIFIER, TINY], false, 700),
    (&CO_COMPILED, false, 400),
    (&[CO_COMPILED[0], TINY], true, 400),
    (&[MOVENET], false, 300),
    (&[DEEPLAB_WITH_SCRATCH], false, 100),
];
const POOL_FAULTS: u64 = 400;
const FRAMES: u64 = 3;
/// Beside the fault that is aimed at each inference, one transfer in so many fails, which also strikes recoveries.
const BACKGROUND: u64 = 400;

#[derive(Debug, Default)]
struct Tally {
    injected: [u64; Fault::ALL.len()],
    from_stick: u64,
    from_twin: u64,
    errors: u64,
}

/// What a model must answer.
struct Expected {
    inputs: Vec<Tensors>,
    stick: Vec<Tensors>,
    twin: Option<Vec<Tensors>>,
}

impl Expected {
    fn of(rig: &Rig, model: &Model, twin: Option<&Model>) -> Self {
        let open = |model| Session::with_options(model, &rig.auto()).unwrap();
        let mut session = open(model);
        assert_eq!(session.device(), rig.device(0));
        Self {
            inputs: (0..FRAMES).map(|seed| inputs(session.inputs(), seed)).collect(),
            stick: answers(&mut session, FRAMES),
            twin: twin.map(|twin| answers(&mut open(twin), FRAMES)),
        }
    }
}

impl Tally {
    /// Checks what came of `frame`, and tells whether the stick answered.
    fn judge(&mut self, expected: &Expected, frame: u64, outcome: Result<(Tensors, Device), Error>) -> bool {
        match (outcome, &expected.twin) {
            (Ok((outputs, Device::EdgeTpu(_))), _) => {
                assert!(outputs == expected.stick[frame as usize], "a wrong answer was reported as good");
                self.from_stick += 1;
                return true;
            }
            (Ok((outputs, _)), Some(twin)) => {
                assert!(outputs == twin[frame as usize], "an answer from the CPU is not the twin's");
                self.from_twin += 1;
            }
            (Err(error), None) if error.kind() == ErrorKind::Device => self.errors += 1,
            (other, twin) => panic!("{:?}, with a twin: {}", other.map(|(_, device)| device), twin.is_some()),
        }
        false
    }

    fn count(&mut self, rig: &Rig) {
        for (total, fault) in self.injected.iter_mut().zip(Fault::ALL) {
            *total += rig.sticks.iter().map(|stick| stick.counters().injected(fault)).sum::<u64>();
        }
    }
}

fn open_rig(links: &[Link]) -> Rig {
    let rig = Rig::new(links);
    for (stick, number) in rig.sticks.iter().zip(1..) {
        stick.set_replug_time(Some(Duration::from_millis(5)));
        stick.set_boot_time(Some(Duration::from_millis(15)));
        stick.set_other_port(&format!("2-{number}"));
    }
    rig
}

/// One caller, who waits for each recovery, so that a seed gives the same faults every time.
fn strike_sessions(tally: &mut Tally, (names, has_twin, quota): (&[CoralModel], bool, u64), link: Link, seed: u64) {
    let (rig, mut random) = (open_rig(&[link]), fastrand::Rng::with_seed(seed));
    let stick = &rig.sticks[0];
    let prepare = |&name: &CoralModel| {
        // Its CPU operators would take most of the time.
        let model = if name == DEEPLAB_WITH_SCRATCH { bare(&rig.model(name)) } else { rig.model(name) };
        let twin = (has_twin && name != TINY).then(|| rig.model(TWIN));
        let expected = Expected::of(&rig, &model, twin.as_ref());
        let options = twin.map_or(rig.strict(), |twin| rig.auto().cpu_model(twin));
        let mut session = Session::with_options(&model, &options).unwrap();
        let before = stick.counters().transfers;
        session.invoke().unwrap();
        (session, expected, stick.counters().transfers - before)
    };
    let mut subjects = Vec::from_iter(names.iter().map(prepare));
    while stick.counters().faults() < quota {
        let (session, expected, transfers) = &mut subjects[random.usize(..names.len())];
        stick.stop_injecting();
        stick.inject_randomly(random.u64(..), BACKGROUND.max(2 * *transfers), &Fault::ALL);
        // On USB 2 nearly all transfers are reads, so half of the faults are aimed at the messages before those.
        let reach = if random.bool() { *transfers } else { (*transfers).min(16) };
        match random.choice(Fault::ALL).unwrap() {
            // A reset that no transfer meets is the harder to notice.
            Fault::ResetByAnother if random.bool() => stick.reset_by_another(),
            fault => stick.inject(fault, random.u64(..reach)),
        }
        let frame = random.u64(..FRAMES);
        let outcome = run(session, &expected.inputs[frame as usize]).map(|outputs| (outputs, session.device()));
        assert_eq!(outcome.is_ok(), session.output_bytes(0).is_ok());
        if !tally.judge(expected, frame, outcome) {
            await_recovery(session);
        }
        assert_eq!(stick.violations(), []);
    }
    stick.stop_injecting();
    for (session, expected, _) in &mut subjects {
        // A shutdown that struck the last recovery spoils one more inference.
        let _ = session.invoke();
        await_recovery(session);
        assert!(answers(session, FRAMES) == expected.stick && session.device() == rig.device(0));
    }
    tally.count(&rig);
}

/// Frames that race with failures and recoveries on two sticks.
fn strike_pool(tally: &mut Tally, name: CoralModel, seed: u64) {
    let rig = open_rig(&[Link::Usb3, Link::Usb2]);
    let model = rig.model(name);
    let expected = Expected::of(&rig, &model, (name == CLASSIFIER).then(|| rig.model(TWIN)).as_ref());
    let mut pool = Pipeline::pool(&model, &rig.auto()).unwrap();
    for (stick, seed) in rig.sticks.iter().zip(seed..) {
        stick.inject_randomly(seed, 100, &Fault::ALL);
    }
    while rig.sticks.iter().map(|stick| stick.counters().faults()).sum::<u64>() < POOL_FAULTS {
        let frames = (0..30).map(|number| number % FRAMES);
        for (frame, served) in frames.clone().zip(stream(&mut pool, frames)) {
            tally.judge(&expected, frame, served.map(|(outputs, mut devices)| (outputs, devices.remove(0))));
        }
    }
    drop(pool);
    tally.count(&rig);
}

#[test]
fn ten_thousand_faults_give_no_wrong_answer() {
    let seed = std::env::var("EDGERUN_CAMPAIGN_SEED").map_or(0, |seed| seed.parse().expect("the seed is a number"));
    let (start, (progress, watch)) = (Instant::now(), mpsc::channel());
    let campaign = thread::spawn(move || {
        let (mut tally, mut seeds) = (Tally::default(), fastrand::Rng::with_seed(seed));
        for (case, link) in CASES.into_iter().flat_map(|case| [(case, Link::Usb3), (case, Link::Usb2)]) {
            progress.send(format!("{case:?} on {link}")).unwrap();
            strike_sessions(&mut tally, case, link, seeds.u64(..));
        }
        for name in [TINY, CLASSIFIER] {
            progress.send(format!("a pool of {name:?}")).unwrap();
            strike_pool(&mut tally, name, seeds.u32(..).into());
        }
        tally
    });
    loop {
        match watch.recv_timeout(2 * PATIENCE) {
            Ok(case) => println!("{:.1?}: {case}", start.elapsed()),
            Err(RecvTimeoutError::Timeout) => panic!("the last case hangs"),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    let Tally { injected, from_stick, from_twin, errors } = campaign.join().unwrap();
    let (total, kinds) = (injected.iter().sum::<u64>(), Vec::from_iter(Fault::ALL.into_iter().zip(injected)));
    // The test harness hides `eprintln!` from tests that pass.
    let _ = writeln!(
        std::io::stderr(),
        "simulated campaign {seed}: {total} faults in {:.1?}; {from_stick} right answers from sticks, {from_twin} from \
         the twin, {errors} errors\n  {kinds:?}",
        start.elapsed()
    );
    assert!(total >= 10_000 && injected.iter().all(|&count| count >= 100));
    assert!([from_stick, from_twin, errors].iter().all(|&count| count >= 500));
}
