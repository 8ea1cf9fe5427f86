use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use edgerun_core::{CustomOperator, CustomOperators, Limits, OperatorSet, Target};
use edgerun_kernels::{Cpu, fast};

use crate::ServerAddress;
use crate::driver::remote::Client;
use crate::driver::{Backend, Driver};
use crate::{Device, DeviceError, Error, InputKey, Isa, Limit, Model, Pin, ThreadPool, Trouble, thread_pool};

/// Edge models are too small to keep more threads busy.
const MAX_DEFAULT_THREADS: usize = 8;

/// How a session runs its model.
#[derive(Clone, Default)]
pub struct Options {
    pub(crate) devices: Vec<Device>,
    threads: Option<usize>,
    /// Its count is in `threads`.
    thread_pool: Option<ThreadPool>,
    isa: Option<Isa>,
    pub(crate) custom: Customs,
    pub(crate) cpu_model: Option<Model>,
    drivers: Vec<Arc<dyn Driver>>,
    backends: Vec<Backend>,
    client: Option<Arc<dyn Client>>,
    pub(crate) pins: Vec<Pin>,
    pub(crate) is_strict: bool,
    pub(crate) input_shapes: Vec<(InputKey, Vec<usize>)>,
    pub(crate) frees_all_axes: bool,
    pub(crate) resize_resets_variable_tensors: bool,
    pub(crate) limits: Limits,
    time_limit: Option<Duration>,
}

impl Options {
    /// The best device, the best instruction set, and a thread for each core, up to 8.
    pub fn new() -> Self {
        Self::default()
    }

    /// What programs written against TensorFlow Lite expect: one thread, no limit on memory or work beyond the engine's own, and an
    /// [`input_shape`](Self::input_shape) that may change any axis. Older models mark none as free, and many still work on a batch.
    /// A [`resize`](crate::Session::resize) resets variable tensors, such as an LSTM's memory, and keeps only resource variables.
    pub fn like_tensorflow_lite() -> Self {
        let options = Self { frees_all_axes: true, resize_resets_variable_tensors: true, ..Self::default() }.threads(1);
        options.limit(Limit::ArenaBytes, u64::MAX).limit(Limit::MultiplyAdds, u64::MAX)
    }

    /// Runs on `device`, and on no other.
    pub fn device(self, device: Device) -> Self {
        self.devices([device])
    }

    /// Runs on the first of `devices` that can run the model. A CPU later in the list also stands in while an
    /// accelerator is out of order.
    pub fn devices(self, devices: impl IntoIterator<Item = Device>) -> Self {
        Self { devices: devices.into_iter().collect(), ..self }
    }

    /// Puts some operators on a device of their own. Where pins overlap, the last wins.
    pub fn place(mut self, pin: Pin) -> Self {
        self.pins.push(pin);
        self
    }

    /// Refuses any fallback: to a later device, to a twin, or of single operators to the CPU.
    pub fn strict(self, is_strict: bool) -> Self {
        Self { is_strict, ..self }
    }

    /// Uses `count` CPU threads, the caller's included. Integer results are the same for any count.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count), thread_pool: None, ..self }
    }

    /// Uses the threads of `pool`, in place of starting its own. So do its forks, and all sessions of a
    /// [`Pipeline`](crate::Pipeline). Of this and [`threads`](Self::threads), the later call wins.
    ///
    /// Sessions that share a pool may run at the same time. Each always has the thread that invokes it.
    pub fn thread_pool(self, pool: &ThreadPool) -> Self {
        Self { threads: Some(pool.threads()), thread_pool: Some(pool.clone()), ..self }
    }

    /// Uses no instruction set beyond `cap`.
    pub fn isa(self, cap: Isa) -> Self {
        Self { isa: Some(cap), ..self }
    }

    /// Gives an input, by position or by name, another shape. Only its [free axes](crate::TensorInfo::free_axes) may differ
    /// from the model's. All other shapes follow from it.
    pub fn input_shape(mut self, input: impl Into<InputKey>, shape: &[usize]) -> Self {
        self.input_shapes.push((input.into(), shape.to_vec()));
        self
    }

    /// Lets a model ask for up to `value` of `limit`, as far as that [`Limit`] can be raised.
    pub fn limit(self, limit: Limit, value: u64) -> Self {
        Self { limits: self.limits.with(limit, value), ..self }
    }

    /// Gives each invocation a deadline, this long after its start; see [`Interrupt`](crate::Interrupt). In a
    /// [`Pipeline`](crate::Pipeline), a frame has this long for all its stages together, not counting its waits between them.
    pub fn time_limit(self, duration: Duration) -> Self {
        Self { time_limit: Some(duration), ..self }
    }

    /// Names the *twin* that the CPU runs in place of a compiled model. Without this it is the file of the same name
    /// without `_edgetpu`. Its inputs and outputs must match the compiled model's.
    pub fn cpu_model(self, twin: Model) -> Self {
        Self { cpu_model: Some(twin), ..self }
    }

    /// Takes back [`cpu_model`](Self::cpu_model), so that a twin is looked for by its name again.
    pub fn without_cpu_model(self) -> Self {
        Self { cpu_model: None, ..self }
    }

    /// Adds an operator of the caller's own.
    pub fn custom_operator(mut self, operator: impl CustomOperator + Send + Sync + 'static) -> Self {
        self.custom.0.push(Arc::new(operator));
        self
    }

    /// Uses `driver`, with its own settings, for the devices of its kind. The first that is given for a kind wins.
    pub fn driver(mut self, driver: impl Driver + 'static) -> Self {
        self.drivers.push(Arc::new(driver));
        self
    }

    /// Uses `backend` for the devices that it serves, which may be [of its own naming](Device::Custom). The first that is
    /// given for a device wins.
    pub fn backend(mut self, backend: impl Into<Backend>) -> Self {
        self.backends.push(backend.into());
        self
    }

    /// Reaches servers through `client`. The first that is given wins.
    #[doc(hidden)]
    pub fn client(mut self, client: Arc<dyn Client>) -> Self {
        self.client.get_or_insert(client);
        self
    }

    /// For all of a server's sessions, which share their threads and `max_arena_bytes`, and whose clients choose the shapes.
    #[doc(hidden)]
    pub fn for_server(self, max_arena_bytes: u64) -> Result<Self, Error> {
        let arena_bytes = self.limits.get(Limit::ArenaBytes).min(max_arena_bytes);
        let pool = self.pool_of(self.threads.unwrap_or_else(default_thread_count))?;
        Ok(Self { input_shapes: Vec::new(), ..self }.limit(Limit::ArenaBytes, arena_bytes).thread_pool(&pool))
    }

    /// For a server's client, whose shapes may be treated [like TensorFlow Lite's](Self::like_tensorflow_lite).
    #[doc(hidden)]
    pub fn for_client(self, is_like_tensorflow_lite: bool) -> Self {
        Self {
            frees_all_axes: is_like_tensorflow_lite,
            resize_resets_variable_tensors: is_like_tensorflow_lite,
            ..self
        }
    }

    /// The devices that were asked for, in order.
    #[doc(hidden)]
    pub fn listed_devices(&self) -> &[Device] {
        if self.devices.is_empty() { &[Device::Auto] } else { &self.devices }
    }

    /// Whether a server is among the devices. A build without the feature then has none of the code for that.
    pub(crate) fn names_a_server(&self) -> bool {
        cfg!(feature = "remote") && self.devices.iter().any(Device::is_remote)
    }

    pub(crate) fn client_for(&self, server: &ServerAddress) -> Result<&dyn Client, DeviceError> {
        let reason = || format!("this build has no driver for {server}");
        self.client
            .as_deref()
            .ok_or_else(|| DeviceError::new(Trouble::Absent, &reason(), "Build edgerun with the feature remote."))
    }

    /// Whether `device` takes a model's file, and none of its single operators.
    pub(crate) fn takes_whole_models(&self, device: &Device) -> bool {
        device.is_remote() && self.names_a_server() || matches!(self.backend_for(device), Ok(Backend::Models(_)))
    }

    /// These options with the default count of threads looked up, so that every plan of a session is for one count.
    pub(crate) fn with_thread_count_settled(&self) -> Self {
        Self { threads: self.threads.or_else(|| Some(default_thread_count())), ..self.clone() }
    }

    /// These options with one thread, unless they say how many.
    pub(crate) fn with_one_thread_by_default(&self) -> Self {
        Self { threads: self.threads.or(Some(1)), ..self.clone() }
    }

    /// The pool for a plan of `count` threads: the shared one, unless the device takes fewer, as `cpu:reference` does.
    pub(crate) fn pool_of(&self, count: usize) -> Result<ThreadPool, Error> {
        match &self.thread_pool {
            Some(shared) if shared.threads() == count => Ok(shared.clone()),
            _ => ThreadPool::new(count),
        }
    }

    pub(crate) fn backend_for(&self, device: &Device) -> Result<&Backend, DeviceError> {
        self.backends.iter().find(|backend| backend.serves(device)).ok_or_else(|| {
            let fix = match device {
                Device::Custom(_) => "Give its back end to Options::backend.",
                _ => "Build edgerun with its default features.",
            };
            DeviceError::new(Trouble::Absent, &format!("this build has no driver for {device}"), fix)
        })
    }

    /// Whether `device` runs only models that were compiled for it.
    pub(crate) fn is_accelerator(&self, device: &Device) -> bool {
        device.is_accelerator() || self.drivers.iter().any(|driver| driver.serves(device))
    }

    /// The driver whose operator `model` uses, if it is compiled for one.
    pub(crate) fn driver_for(&self, model: &Model) -> Result<Option<&dyn Driver>, Error> {
        for driver in &self.drivers {
            if model.uses_custom_operator(driver.operator().name())? {
                return Ok(Some(&**driver));
            }
        }
        Ok(None)
    }

    /// The devices in order of preference, with `auto` spelled out for a model that is compiled for `driver`, or is not.
    pub(crate) fn preferences(&self, driver: Option<&dyn Driver>) -> Vec<Device> {
        let spelled = |device: &Device| match device {
            Device::Auto => [driver.map(Driver::any_device), Some(Device::Cpu)],
            other => [Some(other.clone()), None],
        };
        self.listed_devices()
            .iter()
            .flat_map(spelled)
            .flatten()
            .take(if self.is_strict { 1 } else { usize::MAX })
            .collect()
    }

    /// How the CPU works on a twin, and on the operators around a compiled one.
    pub(crate) fn setup(&self) -> Result<Setup, Error> {
        self.setup_for(
            self.devices.iter().find(|device| device.is_cpu() || **device == Device::Auto).unwrap_or(&Device::Cpu),
        )
    }

    /// How the CPU works when the model is given to `device`.
    pub(crate) fn setup_for(&self, device: &Device) -> Result<Setup, Error> {
        let cpu = self.isa.map_or(Ok(Cpu::best()), |cap| Cpu::at_most(cap).ok_or(Error::ForeignIsa(cap)))?;
        static CHECKED: OnceLock<Isa> = OnceLock::new();
        let isa = match cpu.isa() {
            Isa::AvxVnni => *CHECKED.get_or_init(|| avx_vnni_if(fast::matches_reference(cpu))),
            other => other,
        };
        let threads = match self.threads {
            None => default_thread_count(),
            Some(count) => thread_pool::check_count(count)?,
        };
        let time_limit = self.time_limit;
        Ok(match device {
            Device::CpuReference => Setup {
                device: Device::CpuReference,
                isa: Isa::Portable,
                threads: 1,
                target: Target::reference(),
                time_limit,
            },
            _ => Setup { device: Device::Cpu, isa, threads, target: Target::fast(isa, threads as u32), time_limit },
        })
    }
}

fn default_thread_count() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_DEFAULT_THREADS))
}

/// No emulator has AVX-VNNI and a test machine may lack it, so its kernels prove themselves where they are first chosen.
fn avx_vnni_if(is_exact: bool) -> Isa {
    if is_exact {
        return Isa::AvxVnni;
    }
    tracing::warn!("using avx2, because the avx-vnni kernels differ from the reference on this CPU; please report it");
    Isa::Avx2
}

impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { devices, pins, is_strict, threads, isa, cpu_model, input_shapes, limits, time_limit, .. } = self;
        let mut fields = formatter.debug_struct("Options");
        fields
            .field("devices", devices)
            .field("pins", pins)
            .field("is_strict", is_strict)
            .field("threads", threads)
            .field("isa", isa)
            .field("cpu_model", cpu_model)
            .field("input_shapes", input_shapes)
            .field("limits", limits)
            .field("time_limit", time_limit)
            .finish_non_exhaustive()
    }
}

/// What the options come to on this machine's CPU.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub(crate) device: Device,
    pub(crate) isa: Isa,
    pub(crate) threads: usize,
    pub(crate) target: Target,
    pub(crate) time_limit: Option<Duration>,
}

#[derive(Clone, Default)]
pub(crate) struct Customs(Vec<Arc<dyn CustomOperator + Send + Sync>>);

impl Customs {
    /// These operators, and then a driver's.
    pub(crate) fn and(&self, operator: Option<Arc<dyn CustomOperator + Send + Sync>>) -> Self {
        Self(self.0.iter().cloned().chain(operator).collect())
    }

    pub(crate) fn operator_set(&self) -> OperatorSet<'_> {
        crate::OPERATORS.with_custom(self)
    }
}

impl CustomOperators for Customs {
    fn get(&self, index: usize) -> Option<&dyn CustomOperator> {
        self.0.get(index).map(|operator| &**operator as _)
    }
}
