//! Devices that the runtime has never heard of, one for each seam, made only of what `edgerun` exports.

mod accelerator;
mod partitions;
mod whole_models;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use edgerun::{Device, DeviceError, Error, Session, Trouble};

fn npu() -> Device {
    Device::Custom("npu".into())
}

fn fault() -> DeviceError {
    DeviceError::new(Trouble::Failed, "the NPU dropped a job", "Try again.")
}

fn absence() -> DeviceError {
    DeviceError::new(Trouble::Absent, "the NPU is unplugged", "Plug it in.")
}

/// The imagined hardware, which a test shares with its driver.
#[derive(Default)]
struct Hardware {
    openings: AtomicUsize,
    runs: AtomicUsize,
    drops_jobs: AtomicBool,
    is_unplugged: AtomicBool,
}

impl Hardware {
    fn open(self: &Arc<Self>) -> Arc<Self> {
        self.openings.fetch_add(1, Ordering::Relaxed);
        Arc::clone(self)
    }

    fn start_job(&self) -> Result<(), DeviceError> {
        self.runs.fetch_add(1, Ordering::Relaxed);
        if self.drops_jobs.load(Ordering::Relaxed) { Err(fault()) } else { Ok(()) }
    }

    fn status(&self) -> Result<(), DeviceError> {
        if self.is_unplugged.load(Ordering::Relaxed) { Err(absence()) } else { Ok(()) }
    }

    fn runs(&self) -> usize {
        self.runs.load(Ordering::Relaxed)
    }

    /// Checks that `session`, which has no twin, tells of this hardware's troubles as it does of any device's.
    fn assert_troubles_reach(&self, session: &mut Session) {
        let failure = |session: &mut Session| match session.invoke() {
            Err(Error::Device(error)) => error,
            other => panic!("{other:?} is no error of a device"),
        };
        self.drops_jobs.store(true, Ordering::Relaxed);
        assert_eq!(failure(session), fault());
        assert!(matches!(session.output_bytes(0), Err(Error::NoResult)));
        self.drops_jobs.store(false, Ordering::Relaxed);

        self.is_unplugged.store(true, Ordering::Relaxed);
        let runs = self.runs();
        assert_eq!(failure(session), absence());
        assert_eq!(self.runs(), runs, "a device that cannot be used was given work");
        assert_eq!(session.health()[0].status, Err(absence()));
        self.is_unplugged.store(false, Ordering::Relaxed);

        session.invoke().unwrap();
        let [health] = &session.health()[..] else { panic!("the session has one device") };
        assert_eq!((&health.device, &health.status, health.temperature), (&npu(), &Ok(()), Some(40.0)));
    }
}
