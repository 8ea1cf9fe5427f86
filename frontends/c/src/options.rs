//! `TfLiteInterpreterOptions`.

use std::ffi::c_void;
use std::sync::Mutex;

use edgerun::Options;

use crate::boundary::{Callback, Fault, Reporter, Status, status, value};
use crate::edgetpu::DELEGATES;
use crate::handles::{Handle, NULL, Registry, lock};

static OPTIONS: Registry<Mutex<Settings>> = Registry::new("options object");

#[derive(Clone, Default)]
pub struct Settings {
    pub reporter: Reporter,
    pub is_cancellable: bool,
    threads: i32,
    delegates: Vec<usize>,
}

impl Settings {
    /// Null stands for the defaults.
    pub fn of(options: Handle) -> Result<Self, Fault> {
        if options.is_null() { Ok(Self::default()) } else { Ok(lock(&*OPTIONS.get(options)?).clone()) }
    }

    pub fn options(&self) -> Result<Options, Fault> {
        let devices = edgerun::devices_from_environment().map_err(|error| format!("EDGERUN_DEVICE: {error}"))?;
        let options = Options::like_tensorflow_lite().devices(devices).threads(self.threads.max(1) as usize);
        match self.delegates[..] {
            [] => Ok(options),
            [delegate] => Ok(DELEGATES.get(std::ptr::without_provenance_mut(delegate))?.apply(options)),
            _ => Err("an interpreter takes one delegate at most".into()),
        }
    }
}

fn change(options: Handle, change: impl FnOnce(&mut Settings)) -> Status {
    status(|| OPTIONS.get(options).map(|settings| change(&mut lock(&settings))))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsCreate() -> Handle {
    value(NULL, || Ok(OPTIONS.add(Mutex::default())))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsCopy(options: Handle) -> Handle {
    value(NULL, || Ok(OPTIONS.add(lock(&*OPTIONS.get(options)?).clone().into())))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsDelete(options: Handle) {
    OPTIONS.delete(options);
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsSetNumThreads(options: Handle, threads: i32) {
    change(options, |settings| settings.threads = threads);
}

/// It has no status, so a bad delegate is refused when the interpreter is made.
#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsAddDelegate(options: Handle, delegate: Handle) {
    change(options, |settings| settings.delegates.push(delegate.addr()));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteInterpreterOptionsSetErrorReporter(
    options: Handle,
    callback: Callback,
    user_data: *mut c_void,
) {
    // SAFETY: the header asks for a reporter.
    change(options, |settings| settings.reporter = unsafe { Reporter::new(callback, user_data) });
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsEnableCancellation(options: Handle, is_enabled: bool) -> Status {
    change(options, |settings| settings.is_cancellable = is_enabled)
}
