//! `TfLiteModel`, and the library's versions.

use std::ffi::{OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use edgerun::Model;

use crate::boundary::{Callback, Fault, Reporter, list, string, value};
use crate::handles::{Handle, NULL, Registry};

pub static MODELS: Registry<Model> = Registry::new("model");

/// The release of TensorFlow Lite whose interface this is, and then edgerun's own.
#[unsafe(no_mangle)]
extern "C" fn TfLiteVersion() -> *const c_char {
    concat!("2.19.0+edgerun.", env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteExtensionApisVersion() -> *const c_char {
    TfLiteVersion()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSchemaVersion() -> c_int {
    3
}

fn create(reporter: Reporter, read: impl FnOnce() -> Result<Model, Fault>) -> Handle {
    value(NULL, || Ok(MODELS.add(read().map_err(|fault| fault.to(reporter))?)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteModelCreateWithErrorReporter(
    data: *const u8,
    length: usize,
    callback: Callback,
    user_data: *mut c_void,
) -> Handle {
    // SAFETY: the header asks for a reporter, and for `length` bytes.
    unsafe { create(Reporter::new(callback, user_data), || Ok(Model::from_bytes(list(data, length)?)?)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteModelCreateFromFileWithErrorReporter(
    path: *const c_char,
    callback: Callback,
    user_data: *mut c_void,
) -> Handle {
    // SAFETY: the header asks for a reporter, and for a string.
    unsafe {
        create(Reporter::new(callback, user_data), || Ok(Model::open(OsStr::from_bytes(string(path)?.to_bytes()))?))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteModelCreate(data: *const u8, length: usize) -> Handle {
    // SAFETY: it asks for the same.
    unsafe { TfLiteModelCreateWithErrorReporter(data, length, None, NULL) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteModelCreateFromFile(path: *const c_char) -> Handle {
    // SAFETY: it asks for the same.
    unsafe { TfLiteModelCreateFromFileWithErrorReporter(path, None, NULL) }
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteModelDelete(model: Handle) {
    MODELS.delete(model);
}
