//! `TfLiteDelegate`: XNNPACK's, and the external one for libedgetpu. A delegate only chooses a device or a thread count.

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null;

use crate::boundary::{ERROR, Fault, OK, Status, c_string, list, notify, string, value};
use crate::handles::{Handle, NULL, Registry};

pub static DELEGATES: Registry<Delegate> = Registry::new("delegate");

pub enum Choice {
    Stick(edgerun::edgetpu::Delegate),
    /// edgerun's CPU kernels, on so many threads if that is above 0.
    Cpu {
        threads: i32,
    },
}

pub struct Delegate {
    pub choice: Choice,
    _fields: Box<Fields>,
}

/// TensorFlow Lite's own structure. The real runtime reads it if it finds this library under libedgetpu's name.
#[repr(C)]
struct Fields {
    data: usize,
    prepare: extern "C" fn(*mut c_void, *mut c_void) -> Status,
    /// The other functions and the flags, with room to spare.
    absent: [usize; 8],
}

extern "C" fn refuse_another_runtime(_context: *mut c_void, _delegate: *mut c_void) -> Status {
    notify("this delegate works only with edgerun's own interpreter; run a Python program with `python -m edgerun`");
    ERROR
}

fn add(choice: Choice) -> Handle {
    let mut fields = Box::new(Fields { data: 0, prepare: refuse_another_runtime, absent: [0; _] });
    let handle = (&raw mut *fields).cast();
    DELEGATES.add_at(handle, Delegate { choice, _fields: fields });
    handle
}

/// The stick that libedgetpu's `options` choose.
///
/// # Safety
/// Each name and each setting must be null or a string.
pub unsafe fn add_stick(options: impl Iterator<Item = [*const c_char; 2]>) -> Result<Handle, Fault> {
    let mut pairs = Vec::new();
    for [name, setting] in options {
        // SAFETY: the caller vouches for both.
        pairs.push(unsafe { (string(name)?.to_string_lossy(), string(setting)?.to_string_lossy()) });
    }
    let stick = edgerun::edgetpu::Delegate::new(pairs.iter().map(|(name, setting)| (&**name, &**setting)));
    Ok(add(Choice::Stick(stick.map_err(|trouble| trouble.to_string())?)))
}

/// The start of `TfLiteXNNPackDelegateOptions`, which has grown with nearly every release.
///
/// This is its size in TensorFlow Lite 2.13, the first where it is returned through memory on every platform. A caller
/// with a later header has room for more, and nothing but the thread count is ever read.
#[derive(Default)]
#[repr(C)]
struct XnnpackOptions {
    threads: i32,
    flags: u32,
    weights_cache: usize,
    handles_variables: usize,
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteXNNPackDelegateOptionsDefault() -> XnnpackOptions {
    XnnpackOptions::default()
}

/// The thread count is the first field in every release.
#[unsafe(no_mangle)]
extern "C" fn TfLiteXNNPackDelegateCreate(threads: Option<&i32>) -> Handle {
    value(NULL, || Ok(add(Choice::Cpu { threads: threads.copied().unwrap_or(0) })))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteXNNPackDelegateDelete(delegate: Handle) {
    DELEGATES.delete(delegate);
}

const MAX_EXTERNAL_OPTIONS: usize = 256;

/// `TfLiteExternalDelegateOptions`.
#[repr(C)]
struct ExternalOptions {
    library: *const c_char,
    count: c_int,
    keys: [*const c_char; MAX_EXTERNAL_OPTIONS],
    values: [*const c_char; MAX_EXTERNAL_OPTIONS],
    insert: Option<extern "C" fn(Option<&mut Self>, *const c_char, *const c_char) -> Status>,
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteExternalDelegateOptionsDefault(library: *const c_char) -> ExternalOptions {
    let insert = TfLiteExternalDelegateOptionsInsert;
    ExternalOptions { library, count: 0, keys: [null(); _], values: [null(); _], insert: Some(insert) }
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteExternalDelegateOptionsInsert(
    options: Option<&mut ExternalOptions>,
    key: *const c_char,
    setting: *const c_char,
) -> Status {
    value(ERROR, || {
        let options = options.ok_or("the delegate's options are null")?;
        let position = usize::try_from(options.count).ok().filter(|&count| count < MAX_EXTERNAL_OPTIONS);
        let position = position.ok_or("the delegate's options are full")?;
        options.keys[position] = key;
        options.values[position] = setting;
        options.count += 1;
        Ok(OK)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteExternalDelegateCreate(options: Option<&ExternalOptions>) -> Handle {
    value(NULL, || {
        let options = options.ok_or("the delegate's options are null")?;
        // SAFETY: the header asks for a string.
        let library = unsafe { string(options.library) }?.to_string_lossy();
        if !edgerun::edgetpu::is_libedgetpu(Path::new(&*library)) {
            return Err(
                format!("{library:?}: edgerun loads no delegates, and stands in only for libedgetpu.so.1").into()
            );
        }
        let pairs = options.keys.into_iter().zip(options.values).map(Into::into);
        // SAFETY: the header asks for `count` pairs of strings.
        unsafe { add_stick(pairs.take(options.count.max(0) as usize)) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteExternalDelegateDelete(delegate: Handle) {
    DELEGATES.delete(delegate);
}

/// What a program looks up in libedgetpu when it opens that library itself, as GStreamer does.
#[unsafe(no_mangle)]
unsafe extern "C" fn tflite_plugin_create_delegate(
    keys: *const *const c_char,
    values: *const *const c_char,
    count: usize,
    report: Option<unsafe extern "C" fn(*const c_char)>,
) -> Handle {
    value(NULL, || {
        // SAFETY: the header asks for two lists of `count` strings.
        let created = unsafe {
            let pairs = list(keys, count)?.iter().zip(list(values, count)?);
            add_stick(pairs.map(|(&key, &setting)| [key, setting]))
        };
        let (Err(fault), Some(report)) = (&created, report) else { return created };
        // SAFETY: the header asks for a function that takes a string.
        unsafe { report(c_string(fault.message()).as_ptr()) };
        Ok(NULL)
    })
}

#[unsafe(no_mangle)]
extern "C" fn tflite_plugin_destroy_delegate(delegate: Handle) {
    DELEGATES.delete(delegate);
}
