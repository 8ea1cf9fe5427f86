use std::fmt;
use std::sync::Arc;

use edgerun_core::{CustomOperator, CustomOperators, OperatorSet, Target};
use edgerun_kernels::Cpu;

use crate::{Device, Error, Isa};

pub(crate) const MAX_THREADS: usize = 256;
/// Edge models are too small to keep more threads busy.
const MAX_DEFAULT_THREADS: usize = 8;

/// How a [`Session`](crate::Session) runs its model.
#[derive(Clone, Debug, Default)]
pub struct Options {
    devices: Vec<Device>,
    threads: Option<usize>,
    isa: Option<Isa>,
    pub(crate) custom: Customs,
}

impl Options {
    /// The best device, the best instruction set, and a thread for each core, up to 8.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs on `device`, and on no other.
    pub fn device(self, device: Device) -> Self {
        self.devices([device])
    }

    /// Runs on the first of `devices` that is present.
    pub fn devices(self, devices: impl IntoIterator<Item = Device>) -> Self {
        Self { devices: devices.into_iter().collect(), ..self }
    }

    /// Uses `count` CPU threads, the caller's included. Integer results are the same for any count.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count), ..self }
    }

    /// Uses no instruction set beyond `cap`.
    pub fn isa(self, cap: Isa) -> Self {
        Self { isa: Some(cap), ..self }
    }

    /// Adds an operator of the caller's own.
    pub fn custom_operator(mut self, operator: impl CustomOperator + Send + Sync + 'static) -> Self {
        self.custom.0.push(Arc::new(operator));
        self
    }

    pub(crate) fn resolve(&self) -> Result<Setup, Error> {
        let isa = self.isa.map_or(Ok(Cpu::best()), |cap| Cpu::at_most(cap).ok_or(Error::ForeignIsa(cap)))?.isa();
        let threads = match self.threads {
            None => std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_DEFAULT_THREADS)),
            Some(count @ 1..=MAX_THREADS) => count,
            Some(count) => return Err(Error::ThreadCount(count)),
        };
        Ok(match self.devices.first() {
            None | Some(Device::Auto | Device::Cpu) => {
                Setup { device: Device::Cpu, isa, threads, target: Target::fast(isa, threads as u32) }
            }
            Some(Device::CpuReference) => {
                Setup { device: Device::CpuReference, isa: Isa::Portable, threads: 1, target: Target::reference() }
            }
        })
    }
}

/// What the options come to on this machine.
#[derive(Debug)]
pub(crate) struct Setup {
    pub(crate) device: Device,
    pub(crate) isa: Isa,
    pub(crate) threads: usize,
    pub(crate) target: Target,
}

#[derive(Clone, Default)]
pub(crate) struct Customs(Vec<Arc<dyn CustomOperator + Send + Sync>>);

impl Customs {
    pub(crate) fn operator_set(&self) -> OperatorSet<'_> {
        OperatorSet::ALL.with_custom(self)
    }
}

impl CustomOperators for Customs {
    fn get(&self, index: usize) -> Option<&dyn CustomOperator> {
        self.0.get(index).map(|operator| &**operator as _)
    }
}

impl fmt::Debug for Customs {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.0.iter().map(|operator| operator.name())).finish()
    }
}
