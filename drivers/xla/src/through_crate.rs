//! Compiling and running through the `xla` crate.

use std::sync::{Mutex, MutexGuard, PoisonError};

use edgerun_session::{DeviceError, Xla};
use xla::{ElementType, HloModuleProto, PjRtBuffer, PjRtClient, PjRtLoadedExecutable, XlaComputation};

use crate::executable::Runtime;
use crate::failure;
use crate::graph::{Graph, Type};

fn lock() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One of the crate's objects, which count references to their client without atomics. So they are only made, used and
/// dropped under one lock.
pub(crate) struct Locked<T>(Option<T>);

// SAFETY: XLA's objects may be used from any thread, and the lock covers the counts.
unsafe impl<T> Send for Locked<T> {}
// SAFETY: the same.
unsafe impl<T> Sync for Locked<T> {}

impl<T> Locked<T> {
    fn get<'a>(&'a self, _: &'a MutexGuard<()>) -> &'a T {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl<T> Drop for Locked<T> {
    fn drop(&mut self) {
        let _guard = lock();
        self.0 = None;
    }
}

fn made<T>(doing: &str, result: xla::Result<T>) -> Result<Locked<T>, DeviceError> {
    result.map(|object| Locked(Some(object))).map_err(|error| failure(doing, &error.to_string()))
}

pub(crate) struct Client(Locked<PjRtClient>);

impl Client {
    pub(crate) fn open(platform: &Xla) -> Result<Self, DeviceError> {
        let _guard = lock();
        made("open a device", if *platform == Xla::CrateGpu { PjRtClient::gpu(0.9, false) } else { PjRtClient::cpu() })
            .map(Self)
    }
}

impl Runtime for Client {
    type Program = Locked<PjRtLoadedExecutable>;
    type Buffer = Locked<PjRtBuffer>;

    fn compile(&self, graph: &Graph) -> Result<Self::Program, DeviceError> {
        let (guard, module) = (lock(), HloModuleProto::parse_and_return_unverified_module(graph.hlo().as_bytes()));
        made(
            "compile the model",
            module.and_then(|module| self.0.get(&guard).compile(&XlaComputation::from_proto(&module))),
        )
    }

    fn upload(&self, element: Type, bytes: &[u8]) -> Result<Self::Buffer, DeviceError> {
        use ElementType::{F32, Pred, S8, S16, S32, S64};
        let (guard, kind) = (lock(), [Pred, S8, S16, S32, S64, F32][element as usize]);
        made(
            "take a tensor",
            self.0.get(&guard).buffer_from_host_raw_bytes(kind, bytes, &[bytes.len() / element.width()], None),
        )
    }

    fn execute(
        &self,
        program: &Self::Program,
        arguments: &[&Self::Buffer],
        result: &mut [u8],
    ) -> Result<(), DeviceError> {
        let (guard, failed) = (lock(), |error: xla::Error| failure("run the model", &error.to_string()));
        let outputs = program
            .get(&guard)
            .execute_b(&Vec::from_iter(arguments.iter().map(|buffer| buffer.get(&guard))))
            .map_err(failed)?;
        let output = outputs.iter().flatten().next().ok_or_else(|| failure("run the model", "it gave no result"))?;
        output
            .to_literal_sync()
            .and_then(|literal| literal.copy_raw_to::<i8>(bytemuck::cast_slice_mut(result)))
            .map_err(failed)
    }
}
