//! Opening a library's functions, and owning what they make.

use std::ffi::c_void;

pub(crate) type Pointer = *mut c_void;

/// Declares a struct of C functions, which `open` finds under their names with a prefix.
macro_rules! functions {
    ($table:ident, $prefix:literal: $($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[derive(Clone, Copy)]
        #[allow(non_snake_case, reason = "they have the library's names")]
        struct $table {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $table {
            /// The library may start threads, and so is never unloaded.
            fn open(path: &std::path::Path) -> Result<Self, libloading::Error> {
                // SAFETY: whoever installs or names the library vouches for its code, and the signatures are its header's.
                unsafe {
                    let library = std::mem::ManuallyDrop::new(libloading::Library::new(path)?);
                    Ok(Self { $($name: *library.get(concat!($prefix, stringify!($name)))?,)* })
                }
            }
        }
    };
}
pub(crate) use functions;

/// Objects of a library, which are destroyed in the reverse of their order.
#[derive(Default)]
pub(crate) struct Owned(Vec<(Pointer, unsafe extern "C" fn(Pointer))>);

impl Owned {
    /// Returns `object`, unless it is null.
    ///
    /// # Safety
    /// `object` must be null, or have no other owner and be what `destroy` takes.
    pub(crate) unsafe fn keep(&mut self, object: Pointer, destroy: unsafe extern "C" fn(Pointer)) -> Option<Pointer> {
        self.0.extend((!object.is_null()).then_some((object, destroy)));
        (!object.is_null()).then_some(object)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        for (object, destroy) in self.0.drain(..).rev() {
            // SAFETY: `keep` was promised this, and all that was made from the object is gone.
            unsafe { destroy(object) };
        }
    }
}
