//! Finds out whether a delegate has taken any operator. The C interface does not tell, so a second delegate that takes
//! none looks at the graph after it. The structs are the starts of TensorFlow Lite's, which every delegate relies on.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::native::Pointer;

#[repr(C)]
struct Context {
    tensor_count: usize,
    /// Its result is a count, followed by so many nodes.
    execution_plan: unsafe extern "C" fn(*mut Context, *mut *const c_int) -> c_int,
    unused: [Pointer; 5],
    node: unsafe extern "C" fn(*mut Context, c_int, *mut Pointer, *mut *const Registration) -> c_int,
}

#[repr(C)]
struct Registration {
    functions: [Pointer; 5],
    builtin: i32,
}

#[repr(C)]
pub(crate) struct Onlooker {
    data: Pointer,
    prepare: unsafe extern "C" fn(*mut Context, *const Onlooker) -> c_int,
    /// No functions and no flags.
    rest: [u64; 8],
    has_seen_delegate: AtomicBool,
}

impl Onlooker {
    pub(crate) fn new() -> Box<Self> {
        Box::new(Self { data: null_mut(), prepare, rest: [0; 8], has_seen_delegate: false.into() })
    }

    pub(crate) fn as_delegate(&self) -> Pointer {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    pub(crate) fn has_seen_delegate(&self) -> bool {
        self.has_seen_delegate.load(Ordering::Relaxed)
    }
}

unsafe extern "C" fn prepare(context: *mut Context, onlooker: *const Onlooker) -> c_int {
    const DELEGATE: i32 = 51;
    let (mut plan, mut node, mut registration) = (std::ptr::null(), null_mut(), std::ptr::null());
    // SAFETY: the library passes a live context and our own struct, and each result is read only if its call has succeeded.
    unsafe {
        if ((*context).execution_plan)(context, &mut plan) == 0
            && (1..=*plan as usize).any(|at| {
                ((*context).node)(context, *plan.add(at), &mut node, &mut registration) == 0
                    && (*registration).builtin == DELEGATE
            })
        {
            (*onlooker).has_seen_delegate.store(true, Ordering::Relaxed);
        }
    }
    0
}
