//! What every call does at the border: reading the caller's pointers, stopping panics, and reporting errors.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use edgerun_session::life_cycle::StepError;

/// `TfLiteStatus`.
pub type Status = c_int;
pub const OK: Status = 0;
pub const ERROR: Status = 1;
pub const UNRESOLVED_OPS: Status = 7;
pub const CANCELLED: Status = 8;

/// A function that takes a `va_list`. Only C calls it.
pub type Callback = Option<unsafe extern "C" fn()>;

unsafe extern "C" {
    fn edgerun_call_reporter(reporter: unsafe extern "C" fn(), user_data: *mut c_void, format: *const c_char, ...);
    fn edgerun_print(message: *const c_char);
}

/// Writes to standard error. What is no error never goes to a reporter: Go ends a program that is called back unawares.
pub fn notify(message: &str) {
    // SAFETY: it takes a string.
    unsafe { edgerun_print(c_string(message).as_ptr()) }
}

/// Where errors go: to the caller's function, or else to standard error.
#[derive(Clone, Copy, Default)]
pub struct Reporter {
    callback: Callback,
    user_data: usize,
}

impl Reporter {
    /// # Safety
    /// `callback` must be an error reporter that may be called with `user_data` for as long as this is kept.
    pub unsafe fn new(callback: Callback, user_data: *mut c_void) -> Self {
        Self { callback, user_data: user_data.expose_provenance() }
    }

    pub fn say(self, message: &str) {
        let Some(callback) = self.callback else { return notify(message) };
        let (message, user_data) = (c_string(message), std::ptr::with_exposed_provenance_mut(self.user_data));
        // SAFETY: `new` was promised a reporter. The format takes one string, so names from a model are never read as a format.
        unsafe { edgerun_call_reporter(callback, user_data, c"%s".as_ptr(), message.as_ptr()) }
    }
}

/// Why a call failed. It is reported once all locks are released, so that a reporter may call the library.
pub struct Fault {
    status: Status,
    message: String,
    reporter: Reporter,
}

impl Fault {
    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn to(self, reporter: Reporter) -> Self {
        Self { reporter, ..self }
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { status: ERROR, message, reporter: Reporter::default() }
    }
}

impl From<&str> for Fault {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl From<edgerun_model::Error> for Fault {
    fn from(error: edgerun_model::Error) -> Self {
        error.to_string().into()
    }
}

impl From<edgerun::Error> for Fault {
    fn from(error: edgerun::Error) -> Self {
        let status = match error {
            edgerun::Error::Cancelled => CANCELLED,
            edgerun::Error::Unsupported(_) => UNRESOLVED_OPS,
            _ => ERROR,
        };
        Self { status, ..error.to_string().into() }
    }
}

impl From<StepError> for Fault {
    fn from(error: StepError) -> Self {
        match error {
            StepError::Session(error) => error.into(),
            other => other.to_string().into(),
        }
    }
}

fn attempt<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Status> {
    let outcome = catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err("an internal error occurred; please report it".into()));
    outcome.map_err(|fault| {
        fault.reporter.say(&fault.message);
        fault.status
    })
}

/// The body of a function that returns a value, which is `otherwise` after a fault.
pub fn value<T>(otherwise: T, work: impl FnOnce() -> Result<T, Fault>) -> T {
    attempt(work).unwrap_or(otherwise)
}

/// The body of a function that returns a status.
pub fn status(work: impl FnOnce() -> Result<(), Fault>) -> Status {
    attempt(work).err().unwrap_or(OK)
}

/// Text from a model may hold a NUL, and ends there.
pub fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

/// # Safety
/// `text` must be null, or a string that lasts for `'a`.
pub unsafe fn string<'a>(text: *const c_char) -> Result<&'a CStr, Fault> {
    // SAFETY: it is not null, and the caller vouches for the rest.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }).ok_or_else(|| "a string is null".into())
}

/// # Safety
/// `first` must be null, or point at `length` values that last for `'a`.
pub unsafe fn list<'a, T>(first: *const T, length: impl TryInto<isize>) -> Result<&'a [T], Fault> {
    match length.try_into() {
        Ok(0) => Ok(&[]),
        Ok(length @ 1..) if !first.is_null() && first.is_aligned() => {
            // SAFETY: it is neither null nor misaligned, and the caller vouches for the rest.
            Ok(unsafe { std::slice::from_raw_parts(first, length.cast_unsigned()) })
        }
        _ => Err("a buffer is null, or its length is negative".into()),
    }
}
