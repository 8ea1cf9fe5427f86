//! The objects that C holds.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::boundary::{Fault, value};
use crate::fork::Brief;

pub type Handle = *mut c_void;
pub const NULL: Handle = std::ptr::null_mut();

/// The live objects of one type.
pub struct Registry<T> {
    noun: &'static str,
    live: Brief<BTreeMap<usize, Arc<T>>>,
}

impl<T> Registry<T> {
    pub const fn new(noun: &'static str) -> Self {
        Self { noun, live: Brief::new(BTreeMap::new()) }
    }

    /// Handles are counted over all types, so none is taken for a later object or for one of another type.
    pub fn add(&self, object: T) -> Handle {
        static NEXT: AtomicUsize = AtomicUsize::new(4096);
        let handle = std::ptr::without_provenance_mut(NEXT.fetch_add(16, Ordering::Relaxed));
        self.add_at(handle, object);
        handle
    }

    /// For an object that C may also look into.
    pub fn add_at(&self, handle: Handle, object: T) {
        self.live.with(|live| live.insert(handle.addr(), Arc::new(object)));
    }

    pub fn get(&self, handle: Handle) -> Result<Arc<T>, Fault> {
        self.live.with(|live| live.get(&handle.addr()).cloned()).ok_or_else(|| self.unknown(handle))
    }

    pub fn take(&self, handle: Handle) -> Result<Arc<T>, Fault> {
        self.live.with(|live| live.remove(&handle.addr())).ok_or_else(|| self.unknown(handle))
    }

    /// Like `free`, it accepts null. A call that is under way keeps the object until it returns.
    pub fn delete(&self, handle: Handle) {
        value((), || if handle.is_null() { Ok(()) } else { self.take(handle).map(drop) });
    }

    fn unknown(&self, handle: Handle) -> Fault {
        format!(
            "the {} {}",
            self.noun,
            if handle.is_null() { "is null" } else { "has been deleted, or is not one of this library's" }
        )
        .into()
    }
}
