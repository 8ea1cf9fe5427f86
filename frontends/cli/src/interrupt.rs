//! Ctrl-C and SIGTERM end the work in good order, so that what has been found so far is still reported.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use edgerun::Interrupt;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::failure::Failure;

/// How often a thread that waits for something else looks for a signal.
pub const POLLING_PERIOD: Duration = Duration::from_millis(50);
/// How long the report may take, as when nobody reads it. A second signal does not shorten that, since `timeout` sends two.
const GRACE: Duration = Duration::from_secs(5);

/// The number of the signal that has come, or 0.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
/// Is cancelled soon after a signal, which ends a long invocation.
pub static INVOCATIONS: LazyLock<Interrupt> = LazyLock::new(Interrupt::new);

/// From now on a signal only asks the work to end. Until then it ends the process, which has nothing to lose yet.
pub fn watch() -> Result<(), Failure> {
    let failed = |error| Failure::usage(format!("cannot handle signals: {error}"));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, Arc::clone(&SIGNAL), signal as usize).map_err(failed)?;
    }
    let watcher = || {
        while !has_come() {
            thread::sleep(POLLING_PERIOD);
        }
        INVOCATIONS.cancel();
        thread::sleep(GRACE);
        pass_on();
    };
    thread::Builder::new().name("signals".into()).spawn(watcher).map(drop).map_err(failed)
}

pub fn has_come() -> bool {
    SIGNAL.load(Ordering::Relaxed) != 0
}

/// Ends the process by the signal that has come, if any. A shell then knows to stop its loop or its script.
pub fn pass_on() {
    if has_come() {
        // If that fails, the exit code of the work stands.
        let _ = signal_hook::low_level::emulate_default_handler(SIGNAL.load(Ordering::Relaxed) as i32);
    }
}
