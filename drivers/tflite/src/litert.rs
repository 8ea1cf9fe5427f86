//! LiteRT's library, opened at run time. Its interface still changes; this is that of version 2.4.

use std::ffi::{CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::Arc;

use edgerun_session::driver::Interpreter;
use edgerun_session::driver::library::Library;
use edgerun_session::{DeviceError, LiteRt};

use crate::native::{Owned, Pointer, functions};
use crate::{check_length, failure};

const LIBRARY: Library = Library {
    name: "LiteRT's library",
    variable: "EDGERUN_LITERT",
    in_packages: &["ai_edge_litert/libLiteRt.so"],
    install: "Run `pip install ai-edge-litert==2.4.1`",
};

type Out = *mut Pointer;

functions! {
    Api, "LiteRt":
    CreateEnvironment(c_int, Pointer, Out) -> c_int;
    DestroyEnvironment(Pointer);
    CreateModelFromBuffer(Pointer, *const u8, usize, Out) -> c_int;
    DestroyModel(Pointer);
    CreateOptions(Out) -> c_int;
    DestroyOptions(Pointer);
    SetOptionsHardwareAccelerators(Pointer, c_int) -> c_int;
    CreateOpaqueOptions(*const c_char, *const c_char, extern "C" fn(Pointer), Out) -> c_int;
    AddOpaqueOptions(Pointer, Pointer) -> c_int;
    CreateCompiledModel(Pointer, Pointer, Pointer, Out) -> c_int;
    DestroyCompiledModel(Pointer);
    GetModelSignature(Pointer, usize, Out) -> c_int;
    GetNumSignatureInputs(Pointer, *mut usize) -> c_int;
    GetNumSignatureOutputs(Pointer, *mut usize) -> c_int;
    GetSignatureInputTensorByIndex(Pointer, usize, Out) -> c_int;
    GetSignatureOutputTensorByIndex(Pointer, usize, Out) -> c_int;
    GetRankedTensorType(Pointer, Pointer) -> c_int;
    GetCompiledModelInputBufferRequirements(Pointer, usize, usize, Out) -> c_int;
    GetCompiledModelOutputBufferRequirements(Pointer, usize, usize, Out) -> c_int;
    CreateManagedTensorBufferFromRequirements(Pointer, Pointer, Pointer, Out) -> c_int;
    DestroyTensorBuffer(Pointer);
    GetTensorBufferPackedSize(Pointer, *mut usize) -> c_int;
    LockTensorBuffer(Pointer, Out, c_int) -> c_int;
    UnlockTensorBuffer(Pointer) -> c_int;
    RunCompiledModel(Pointer, usize, usize, Out, usize, Out) -> c_int;
}

fn api() -> Result<Api, DeviceError> {
    let path = LIBRARY.find()?;
    Api::open(&path).map_err(|cause| LIBRARY.unusable(&path, &cause))
}

pub(crate) fn check() -> Result<(), DeviceError> {
    api().map(drop)
}

fn succeeded(status: c_int, doing: &str) -> Result<(), DeviceError> {
    if status == 0 { Ok(()) } else { Err(failure(&format!("LiteRT could not {doing} (status {status})"))) }
}

/// What `call` writes, if it succeeds.
fn result(doing: &str, call: impl FnOnce(Out) -> c_int) -> Result<Pointer, DeviceError> {
    let mut made = null_mut();
    succeeded(call(&mut made), doing).and(Ok(made))
}

pub(crate) struct Compiled {
    api: Api,
    model: Pointer,
    /// Those of the inputs, and those of the outputs.
    buffers: [Vec<Pointer>; 2],
    _owned: Owned,
    /// Last, as the library reads them in place.
    _borrowed: (Arc<[u8]>, CString),
}

// SAFETY: a compiled model may be used from any thread, by one at a time.
unsafe impl Send for Compiled {}
// SAFETY: no method that takes `&self` can be reached from outside.
unsafe impl Sync for Compiled {}

impl Compiled {
    pub(crate) fn new(file: Arc<[u8]>, mode: LiteRt, threads: usize) -> Result<Self, DeviceError> {
        const CPU: c_int = 1;
        extern "C" fn leave(_: Pointer) {}
        let mode = if mode == LiteRt::Reference { "reference" } else { "delegate" };
        let settings =
            CString::new(format!("kernel_mode = \"{mode}\"\nnum_threads = {threads}\n")).expect("it has no NUL");
        let (api, mut owned) = (api()?, Owned::default());
        // SAFETY: each object is used only after the call that makes it has succeeded, and is kept with its own destructor
        // unless another owns it. The file and the settings outlive them all. A tensor's type takes less than 256 bytes.
        unsafe {
            let mut make = |doing, destroy, call: &dyn Fn(Out) -> c_int| {
                result(doing, call).inspect(|&made| _ = owned.keep(made, destroy))
            };
            let environment =
                make("start", api.DestroyEnvironment, &|out| (api.CreateEnvironment)(0, null_mut(), out))?;
            let read = make("read the model", api.DestroyModel, &|out| {
                (api.CreateModelFromBuffer)(environment, file.as_ptr(), file.len(), out)
            })?;
            let options = make("take options", api.DestroyOptions, &|out| (api.CreateOptions)(out))?;
            let opaque = result("take options", |out| {
                (api.CreateOpaqueOptions)(c"cpu_options".as_ptr(), settings.as_ptr(), leave, out)
            })?;
            succeeded((api.AddOpaqueOptions)(options, opaque), "take options")?;
            succeeded((api.SetOptionsHardwareAccelerators)(options, CPU), "take options")?;
            let model = make("prepare the model", api.DestroyCompiledModel, &|out| {
                (api.CreateCompiledModel)(environment, read, options, out)
            })?;
            let signature = result("find the graph", |out| (api.GetModelSignature)(read, 0, out))?;
            let sides = [
                (
                    api.GetNumSignatureInputs,
                    api.GetSignatureInputTensorByIndex,
                    api.GetCompiledModelInputBufferRequirements,
                ),
                (
                    api.GetNumSignatureOutputs,
                    api.GetSignatureOutputTensorByIndex,
                    api.GetCompiledModelOutputBufferRequirements,
                ),
            ];
            let mut buffers = [Vec::new(), Vec::new()];
            for ((count_of, tensor_of, needs_of), buffers) in sides.into_iter().zip(&mut buffers) {
                let (mut count, mut kind, doing) = (0, [0u64; 32], "make room for a tensor");
                let kind = kind.as_mut_ptr().cast();
                succeeded(count_of(signature, &mut count), doing)?;
                for index in 0..count {
                    succeeded(
                        (api.GetRankedTensorType)(result(doing, |out| tensor_of(signature, index, out))?, kind),
                        doing,
                    )?;
                    let needs = result(doing, |out| needs_of(model, 0, index, out))?;
                    buffers.push(make(doing, api.DestroyTensorBuffer, &|out| {
                        (api.CreateManagedTensorBufferFromRequirements)(environment, kind, needs, out)
                    })?);
                }
            }
            Ok(Self { api, model, buffers, _owned: owned, _borrowed: (file, settings) })
        }
    }

    /// Calls `visit` with the bytes of the input or the output at `index`, which must be `length`.
    fn lock(
        &mut self,
        is_input: bool,
        [index, length]: [usize; 2],
        visit: impl FnOnce(&mut [u8]),
    ) -> Result<(), DeviceError> {
        let (api, mut found, doing) = (self.api, 0, "reach a tensor");
        let buffer = *self.buffers[usize::from(!is_input)]
            .get(index)
            .ok_or_else(|| failure("LiteRT finds fewer tensors than edgerun"))?;
        // SAFETY: the buffer is live, and while it is locked, its bytes are ours.
        unsafe {
            succeeded((api.GetTensorBufferPackedSize)(buffer, &mut found), doing)?;
            check_length("LiteRT", found, length)?;
            visit(std::slice::from_raw_parts_mut(
                result(doing, |out| (api.LockTensorBuffer)(buffer, out, is_input.into()))?.cast(),
                length,
            ));
            succeeded((api.UnlockTensorBuffer)(buffer), doing)
        }
    }
}

impl Interpreter for Compiled {
    fn run(&mut self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), DeviceError> {
        for (index, input) in inputs.iter().enumerate() {
            self.lock(true, [index, input.len()], |bytes| bytes.copy_from_slice(input))?;
        }
        let [ins, outs] = &mut self.buffers;
        // SAFETY: the model and its buffers are live, and the lists have these lengths.
        let status = unsafe {
            (self.api.RunCompiledModel)(self.model, 0, ins.len(), ins.as_mut_ptr(), outs.len(), outs.as_mut_ptr())
        };
        succeeded(status, "run the model")?;
        for (index, output) in outputs.iter_mut().enumerate() {
            self.lock(false, [index, output.len()], |bytes| output.copy_from_slice(bytes))?;
        }
        Ok(())
    }
}
