//! `TfLiteInterpreterOptions`.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use edgerun::Options;
use edgerun_model::Builtin;

use crate::boundary::{Callback, Fault, Reporter, Status, notify, status, string, value};
use crate::delegates::{Choice, DELEGATES, Delegate};
use crate::fork::Brief;
use crate::handles::{Handle, NULL, Registry};
use crate::registrations::Registration;

static OPTIONS: Registry<Brief<Settings>> = Registry::new("options object");

#[derive(Clone, Default)]
pub struct Settings {
    pub reporter: Reporter,
    pub is_cancellable: bool,
    pub registrations: Vec<Registration>,
    threads: i32,
    /// None stands for one that is not this library's.
    pub delegates: Vec<Option<Arc<Delegate>>>,
}

impl Settings {
    /// Null stands for the defaults.
    pub fn of(options: Handle) -> Result<Self, Fault> {
        if options.is_null() {
            Ok(Self::default())
        } else {
            Ok(OPTIONS.get(options)?.with(|settings| settings.clone()))
        }
    }

    pub fn options(&self) -> Result<Options, Fault> {
        let devices = edgerun::devices_from_environment().map_err(|error| format!("EDGERUN_DEVICE: {error}"))?;
        let mut options = Options::like_tensorflow_lite().devices(devices).threads(self.threads.max(1) as usize);
        let mut has_stick = false;
        for delegate in &self.delegates {
            let delegate =
                delegate.as_ref().ok_or("the delegate is null, has been deleted, or is not one of this library's")?;
            match &delegate.choice {
                Choice::Cpu { threads: threads @ 1.. } => options = options.threads(*threads as usize),
                Choice::Cpu { .. } => {}
                Choice::Stick(_) if has_stick => return Err("an interpreter takes one stick at most".into()),
                Choice::Stick(stick) => {
                    options = stick.apply(options);
                    has_stick = true;
                }
            }
        }
        Ok(edgerun::with_drivers(&options))
    }
}

fn change(options: Handle, change: impl FnOnce(&mut Settings)) -> Status {
    status(|| OPTIONS.get(options).map(|settings| settings.with(change)))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsCreate() -> Handle {
    value(NULL, || Ok(OPTIONS.add(Brief::default())))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsCopy(options: Handle) -> Handle {
    value(NULL, || Ok(OPTIONS.add(Brief::new(OPTIONS.get(options)?.with(|settings| settings.clone())))))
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
    let delegate = DELEGATES.get(delegate).ok();
    change(options, |settings| settings.delegates.push(delegate));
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

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsSetUseNNAPI(_options: Handle, is_wanted: bool) {
    if is_wanted {
        notify("NNAPI was asked for, and is not used: it is Android's");
    }
}

/// It has no status, so a kernel that the model needs is refused when the interpreter is made.
#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsAddBuiltinOp(options: Handle, code: c_int, _kernel: Handle, _: i32, _: i32) {
    change(options, |settings| settings.registrations.push(Registration::Builtin(Builtin(code))));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteInterpreterOptionsAddCustomOp(
    options: Handle,
    name: *const c_char,
    _kernel: Handle,
    _: i32,
    _: i32,
) {
    value((), || {
        // SAFETY: the header asks for a string.
        let name = unsafe { string(name) }?.to_string_lossy().into();
        change(options, |settings| settings.registrations.push(Registration::Custom(name)));
        Ok(())
    });
}
