//! Runs lowered operators on NVIDIA GPUs, with the CPU's bytes. libcuda and NVRTC are opened at run time.

mod gpu;
mod image;
mod nvrtc;
mod nvrtc_library;

use std::sync::Arc;

use edgerun_session::driver::{Availability, Backend, Executable, Partition, PartitionBackend, Work};
use edgerun_session::{Device, DeviceError, Ir};

use crate::gpu::{Cuda, Gpu, Resident, THREADS_IN_BLOCK};
use crate::image::{Image, Launch};
use crate::nvrtc::{Nvrtc, SOURCE};

/// The back end for the `cuda` devices.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CudaBackend;

impl From<CudaBackend> for Backend {
    fn from(backend: CudaBackend) -> Self {
        Self::Partitions(Arc::new(backend))
    }
}

fn gpu(device: &Device) -> Result<Gpu, DeviceError> {
    let Device::Cuda(index) = device else { unreachable!("{device} is not served") };
    Cuda::start()?.gpu(*index)
}

fn source_with_launches(image: &Image) -> String {
    let mut text = format!("{SOURCE}\n// The block has {} bytes.\n", image.length());
    for Launch { operator, kernel, threads, job } in image.passes.iter().flat_map(|pass| &pass.launches) {
        let blocks = threads.div_ceil(THREADS_IN_BLOCK);
        text += &format!("// Operator {operator}: {kernel}<<<{blocks}, {THREADS_IN_BLOCK}>>>(memory, {job});\n");
    }
    text
}

impl PartitionBackend for CudaBackend {
    fn serves(&self, device: &Device) -> bool {
        matches!(device, Device::Cuda(_))
    }

    fn devices(&self) -> Vec<Availability> {
        let devices = (0..Cuda::start().map_or(1, |cuda| cuda.count)).map(Device::Cuda);
        devices
            .map(|device| {
                Availability::new(
                    device.clone(),
                    gpu(&device).map(|gpu| format!("{}, sm_{}", gpu.name, gpu.capability)),
                )
            })
            .collect()
    }

    fn refusal(&self, work: &Work) -> Option<&'static str> {
        // A thread goes through the padding too, and a display's GPU ends a kernel that takes seconds.
        let is_huge =
            matches!(work, Work::Average(shape, _) | Work::Maximum(shape, _) if shape.window.size() > 1 << 20);
        is_huge.then_some("takes no window this large")
    }

    fn compile(&self, device: &Device, partitions: &[Partition]) -> Result<Box<dyn Executable>, DeviceError> {
        Ok(Box::new(Resident::new(&gpu(device)?, Image::of(partitions))?))
    }

    fn dump(&self, device: &Device, partitions: &[Partition], ir: Ir) -> Option<Result<String, DeviceError>> {
        /// Without a GPU, the oldest that NVRTC 13 knows.
        const ANY_GPU: i32 = 75;
        match ir {
            Ir::Cuda => Some(Ok(source_with_launches(&Image::of(partitions)))),
            Ir::Ptx => {
                let architecture = format!("compute_{}", gpu(device).map_or(ANY_GPU, |gpu| gpu.capability));
                Some(
                    Nvrtc::load()
                        .and_then(|nvrtc| nvrtc.compile(&architecture))
                        .map(|ptx| String::from_utf8_lossy(&ptx).into()),
                )
            }
            _ => None,
        }
    }
}
