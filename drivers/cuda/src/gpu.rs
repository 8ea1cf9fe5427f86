//! The CUDA driver: finding a GPU, and running an image on it.

use std::collections::HashMap;
use std::ffi::CString;

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use cudarc::driver::{DriverError, result};
use edgerun_session::driver::{Executable, Ran};
use edgerun_session::{DeviceError, Trouble};

use crate::image::Image;
use crate::nvrtc::{Nvrtc, cache_folder};

pub(crate) const THREADS_IN_BLOCK: u32 = 256;
/// Drivers count their version as 1000 times the major one, and 10 times the minor.
const OLDEST_DRIVER: i32 = 12_000;
/// The first with `dp4a`.
const OLDEST_GPU: i32 = 61;

fn failure(doing: &str, error: DriverError) -> DeviceError {
    let reason = format!("CUDA could not {doing}: {:?}", error.0);
    match error.0 {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => DeviceError::new(
            Trouble::OutOfMemory,
            &reason,
            "Free some of the GPU's memory; nvidia-smi shows who has it.",
        ),
        CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE => {
            DeviceError::new(Trouble::Busy, &reason, "Wait for the program that has the GPU to itself.")
        }
        _ => DeviceError::new(Trouble::Failed, &reason, "Check that nvidia-smi works."),
    }
}

fn old_driver(version: i32, needs: &str, fix: &str) -> DeviceError {
    let reason = format!("the NVIDIA driver is for CUDA {}.{}, and {needs}", version / 1000, version % 1000 / 10);
    DeviceError::new(Trouble::OldDriver, &reason, fix)
}

pub(crate) fn absent(reason: &str) -> DeviceError {
    match std::env::var_os("CUDA_VISIBLE_DEVICES") {
        Some(list) => DeviceError::new(
            Trouble::Absent,
            &format!("{reason}, with CUDA_VISIBLE_DEVICES={list:?}"),
            "Change or unset that variable.",
        ),
        None => {
            DeviceError::new(Trouble::Absent, reason, "Check that nvidia-smi lists it. A container needs --gpus all.")
        }
    }
}

/// Proof that libcuda is loaded, is recent enough to have every function, and sees a GPU. cudarc panics otherwise.
#[derive(Clone, Copy)]
pub(crate) struct Cuda {
    version: i32,
    pub(crate) count: usize,
}

impl Cuda {
    pub(crate) fn start() -> Result<Self, DeviceError> {
        edgerun_session::driver::library::check_loading_works("libcuda")?;
        // SAFETY: it only loads a library, which the system vouches for.
        if !unsafe { sys::is_culib_present() } {
            let fix = "Install NVIDIA's driver, if this machine has a GPU. A container needs --gpus all.";
            return Err(DeviceError::new(Trouble::NoLibrary, "libcuda was not found", fix));
        }
        let mut version = 0;
        // SAFETY: every libcuda has this function, which writes one integer and needs no start.
        unsafe { sys::cuDriverGetVersion(&mut version) }
            .result()
            .map_err(|error| failure("tell its version", error))?;
        if version < OLDEST_DRIVER {
            return Err(old_driver(version, "12.0 is the oldest that works", "Update the driver to 525 or later."));
        }
        match result::init().and_then(|()| result::device::get_count()) {
            Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => Err(absent("CUDA finds no GPU")),
            Ok(count) => Ok(Self { version, count: count as usize }),
            Err(error) => Err(failure("start", error)),
        }
    }

    pub(crate) fn gpu(self, index: usize) -> Result<Gpu, DeviceError> {
        if index >= self.count {
            return Err(absent(&format!("there is no cuda:{index}, as CUDA finds {} GPU(s)", self.count)));
        }
        let describe = || {
            let device = result::device::get(index as i32)?;
            // SAFETY: the driver has just given this device.
            let attribute = |which| unsafe { result::device::get_attribute(device, which) };
            let major = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let minor = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            Ok((device, result::device::get_name(device)?, 10 * major + minor))
        };
        let (device, name, capability) = describe().map_err(|error| failure("describe the GPU", error))?;
        if capability < OLDEST_GPU {
            return Err(DeviceError::new(
                Trouble::Failed,
                &format!("{name} is sm_{capability}, which has no dp4a"),
                "Use a GPU of sm_61 or later.",
            ));
        }
        let nvrtc = Nvrtc::suiting(capability, self.version / 1000, |version| {
            let fix =
                "Update the driver, or run `pip install nvidia-cuda-nvrtc-cu12`. EDGERUN_NVRTC overrides the choice.";
            old_driver(self.version, &format!("NVRTC {version} makes code for a later one"), fix)
        })?;
        Ok(Gpu { device, name, capability, nvrtc })
    }
}

/// A GPU that can run the kernels.
pub(crate) struct Gpu {
    device: sys::CUdevice,
    pub(crate) name: String,
    pub(crate) capability: i32,
    nvrtc: Nvrtc,
}

/// Keeps a context current on this thread, and then restores the caller's, which may be PyTorch's on another GPU.
struct Current;

impl Current {
    /// # Safety
    /// `context` must be live for as long as the result.
    unsafe fn enter(context: sys::CUcontext) -> Result<Self, DriverError> {
        // SAFETY: the condition is the caller's.
        unsafe { sys::cuCtxPushCurrent_v2(context) }.result().map(|()| Self)
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        let mut own = std::ptr::null_mut();
        // SAFETY: it undoes the push of `enter`, and writes one handle.
        unsafe { sys::cuCtxPopCurrent_v2(&mut own) };
    }
}

/// An image on a GPU. The module and the block are null until they have been made.
pub(crate) struct Resident {
    device: sys::CUdevice,
    context: sys::CUcontext,
    module: sys::CUmodule,
    block: sys::CUdeviceptr,
    functions: HashMap<&'static str, sys::CUfunction>,
    image: Image,
}

// SAFETY: the driver's handles may be used from any thread that has made their context current, as every method does.
unsafe impl Send for Resident {}
// SAFETY: it has no method that takes `&self` and touches them.
unsafe impl Sync for Resident {}

impl Resident {
    pub(crate) fn new(gpu: &Gpu, mut image: Image) -> Result<Self, DeviceError> {
        let (length, start, constants) =
            (image.length(), image.constants_start(), std::mem::take(&mut image.constants));
        if u32::try_from(length).is_err() {
            return Err(DeviceError::new(
                Trouble::OutOfMemory,
                "the model needs more than 4 GiB on the GPU",
                "Place fewer operators there.",
            ));
        }
        let code = gpu.nvrtc.compile_once(&format!("sm_{}", gpu.capability), cache_folder().as_deref())?;
        let names = Vec::from_iter(image.passes.iter().flat_map(|pass| &pass.launches).map(|launch| launch.kernel));
        // SAFETY: each handle is used after the call that makes it has succeeded, and is owned by `resident` from then on.
        // The code is a whole cubin, and the constants end where the block does.
        unsafe {
            let context = result::primary_ctx::retain(gpu.device).map_err(|error| failure("open the GPU", error))?;
            let mut resident = Self {
                device: gpu.device,
                context,
                module: std::ptr::null_mut(),
                block: 0,
                functions: HashMap::new(),
                image,
            };
            let loading = |error| failure("load the kernels", error);
            let _current = Current::enter(context).map_err(loading)?;
            resident.module = result::module::load_data(code.as_ptr().cast()).map_err(loading)?;
            for name in names {
                let function =
                    result::module::get_function(resident.module, CString::new(name).expect("names have no NUL"));
                resident.functions.insert(name, function.map_err(loading)?);
            }
            resident.block =
                result::malloc_sync(length).map_err(|error| failure(&format!("allocate {length} bytes"), error))?;
            result::memcpy_htod_sync(resident.block + start as u64, &constants)
                .map_err(|error| failure("take the weights", error))?;
            Ok(resident)
        }
    }

    fn pass(&mut self, index: usize, workspace: &mut [u8]) -> Result<Ran, DriverError> {
        let (pass, mut block, mut is_bad) = (&self.image.passes[index], self.block, [0u32]);
        let mirror = |offset| self.block + self.image.mirror(offset) as u64;
        // SAFETY: the image was laid out for this block, so every range and every job lies within it. Each kernel takes the
        // block and an offset. All of it is on the default stream, on which a copy waits for the launches before it.
        unsafe {
            let _current = Current::enter(self.context)?;
            result::memcpy_htod_sync(block, &is_bad)?;
            for range in &pass.inputs {
                result::memcpy_htod_sync(mirror(range.start), &workspace[range.clone()])?;
            }
            for launch in &pass.launches {
                let (mut job, blocks) = (launch.job as u32, launch.threads.div_ceil(THREADS_IN_BLOCK));
                let mut arguments = [(&raw mut block).cast(), (&raw mut job).cast()];
                result::launch_kernel(
                    self.functions[launch.kernel],
                    (blocks, 1, 1),
                    (THREADS_IN_BLOCK, 1, 1),
                    0,
                    result::stream::null(),
                    &mut arguments,
                )?;
            }
            result::memcpy_dtoh_sync(&mut is_bad, block)?;
            if is_bad != [0] {
                return Ok(Ran::BadData);
            }
            for range in &pass.outputs {
                result::memcpy_dtoh_sync(&mut workspace[range.clone()], mirror(range.start))?;
            }
        }
        Ok(Ran::Done)
    }
}

impl Executable for Resident {
    fn run(&mut self, index: usize, workspace: &mut [u8]) -> Result<Ran, DeviceError> {
        self.pass(index, workspace).map_err(|error| failure("run the model", error))
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        // SAFETY: these handles are ours, and are not used again. Nothing can be done about a failure.
        unsafe {
            let current = Current::enter(self.context);
            let _ = (self.block != 0).then(|| result::free_sync(self.block));
            let _ = (!self.module.is_null()).then(|| result::module::unload(self.module));
            drop(current);
            let _ = result::primary_ctx::release(self.device);
        }
    }
}
