//! The six functions of `edgetpu_c.h`.

use std::ffi::{CString, c_char, c_int};

use edgerun::edgetpu::{attached, sysfs_path};

use crate::boundary::{c_string, list, value};
use crate::delegates::{DELEGATES, add_stick};
use crate::handles::{Handle, NULL, Registry};

static LISTS: Registry<DeviceList> = Registry::new("device list");

const USB: c_int = 1;

/// `struct edgetpu_device`.
#[repr(C)]
struct Entry {
    kind: c_int,
    /// The address of a string.
    path: usize,
}

/// Owns what C reads.
struct DeviceList {
    _entries: Vec<Entry>,
    _paths: Vec<CString>,
}

#[unsafe(no_mangle)]
extern "C" fn edgetpu_list_devices(count: Option<&mut usize>) -> Handle {
    value(NULL, || {
        let paths =
            Vec::from_iter(attached().unwrap_or_default().iter().flat_map(sysfs_path).map(|path| c_string(&path)));
        *count.ok_or("the place for the count is null")? = paths.len();
        if paths.is_empty() {
            return Ok(NULL);
        }
        let mut entries =
            Vec::from_iter(paths.iter().map(|path| Entry { kind: USB, path: path.as_ptr().expose_provenance() }));
        let first = entries.as_mut_ptr().cast();
        LISTS.add_at(first, DeviceList { _entries: entries, _paths: paths });
        Ok(first)
    })
}

#[unsafe(no_mangle)]
extern "C" fn edgetpu_free_devices(devices: Handle) {
    LISTS.delete(devices);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn edgetpu_create_delegate(
    kind: c_int,
    path: *const c_char,
    options: *const [*const c_char; 2],
    count: usize,
) -> Handle {
    value(NULL, || {
        if kind != USB {
            return Err("only USB Edge TPUs are supported".into());
        }
        let device = (!path.is_null()).then_some([c"device".as_ptr(), path]);
        // SAFETY: the header asks for `count` pairs of strings, and a string or null for the path.
        unsafe { add_stick(list(options, count)?.iter().copied().chain(device)) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn edgetpu_free_delegate(delegate: Handle) {
    DELEGATES.delete(delegate);
}

/// There are only errors and changes of device to tell, and those are always told.
#[unsafe(no_mangle)]
extern "C" fn edgetpu_verbosity(_: c_int) {}

#[unsafe(no_mangle)]
extern "C" fn edgetpu_version() -> *const c_char {
    concat!("edgerun ", env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
