//! The runtime's entry points, with the drivers of this build filled in.

use std::ops::{Deref, DerefMut};

use edgerun_session::driver::Backend;

use crate::{Availability, Device, Error, Inspection, Ir, Isa, Model, Options, UnknownDevice};

fn backends() -> Vec<Backend> {
    vec![
        #[cfg(feature = "tflite")]
        edgerun_tflite::TfliteBackend::default().into(),
        #[cfg(feature = "cuda")]
        edgerun_cuda::CudaBackend::default().into(),
        #[cfg(feature = "xla")]
        edgerun_xla::XlaBackend::default().into(),
    ]
}

/// `options`, with the process's own driver for each kind of device that it names none for.
#[doc(hidden)]
pub fn with_drivers(options: &Options) -> Options {
    let options = backends().into_iter().fold(options.clone(), Options::backend);
    #[cfg(feature = "edgetpu")]
    let options = options.driver(crate::edgetpu::shared_driver(Default::default()));
    #[cfg(feature = "remote")]
    let options = edgerun_remote::HttpClient::new().apply(options);
    options
}

/// Every device of this build: what it is, or why it cannot be used and what to do.
///
/// It opens the back ends' libraries, except for libtpu. Coral sticks are listed if they are attached, and are not opened.
pub fn devices() -> Vec<Availability> {
    let mut devices = vec![
        Availability::new(Device::Cpu, Ok(format!("{} kernels", Isa::best()))),
        Availability::new(Device::CpuReference, Ok("the plain kernels that define the results".into())),
    ];
    #[cfg(feature = "edgetpu")]
    {
        match edgerun_session::driver::Driver::attached(&crate::edgetpu::shared_driver(Default::default())) {
            Ok(sticks) => devices
                .extend(sticks.into_iter().map(|stick| Availability::new(stick, Ok("a Coral USB Accelerator".into())))),
            Err(trouble) => devices.push(Availability::new(Device::EdgeTpu(crate::Stick::Any), Err(trouble))),
        }
    }
    devices.extend(backends().iter().flat_map(Backend::devices));
    devices
}

/// The code of `model` in the form `ir`. If `options` names no device and has no pins, it is for `xla:cpu` or `cuda`.
pub fn dump(model: &Model, options: &Options, ir: Ir) -> Result<String, Error> {
    edgerun_session::dump(model, &with_drivers(options), ir)
}

/// Prepares `model` as a session would, without running it or opening a device. Operators that cannot run are listed,
/// and are no error.
pub fn inspect(model: &Model, options: &Options) -> Result<Inspection, Error> {
    edgerun_session::inspect(model, &with_drivers(options))
}

/// A model that is ready to run, with its inputs, outputs and state.
///
/// Whatever is wrong with a model is an error when the session is made. After that, `invoke` allocates nothing on a CPU, or
/// on a Coral that is well.
#[derive(Debug)]
pub struct Session(edgerun_session::Session);

impl Session {
    /// Prepares `model` with the default [`Options`].
    pub fn new(model: &Model) -> Result<Self, Error> {
        Self::with_options(model, &Options::new())
    }

    /// Prepares `model`.
    pub fn with_options(model: &Model, options: &Options) -> Result<Self, Error> {
        edgerun_session::Session::with_options(model, &with_drivers(options)).map(Self)
    }

    /// Another session that shares this one's weights and device, and has the state of a freshly loaded model.
    pub fn fork(&self) -> Result<Self, Error> {
        self.0.fork().map(Self)
    }
}

/// Several devices serving one stream of frames: submit inputs, and receive answers in the same order.
pub struct Pipeline(edgerun_session::Pipeline);

impl Pipeline {
    /// Runs `model` on every accelerator that `options` names: with `auto` or `edgetpu`, on all that can be opened.
    /// A frame whose device fails goes to another, and to the twin only if none is left.
    pub fn pool(model: &Model, options: &Options) -> Result<Self, Error> {
        edgerun_session::Pipeline::pool(model, &with_drivers(options)).map(Self)
    }

    /// Runs `segments` one after another, each on an accelerator of its own as far as there are enough.
    pub fn of_segments(segments: &[Model], options: &Options) -> Result<Self, Error> {
        edgerun_session::Pipeline::of_segments(segments, &with_drivers(options)).map(Self)
    }
}

/// Runs each input on several devices, and compares their outputs with the first's.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
/// use edgerun::{Device, Model, Options, Parity, Tolerance};
///
/// let model = Model::open("examples/sample/model.tflite")?;
/// let mut parity = Parity::new(&model, &Options::new(), &[Device::CpuReference, Device::Cpu], true)?;
/// let input = vec![7; parity.inputs()[0].byte_count()];
/// parity.compare(&[input])?;
/// assert!(parity.passes(Tolerance::default()));
/// # Ok::<(), edgerun::Error>(())
/// ```
#[derive(Debug)]
pub struct Parity(edgerun_session::Parity);

impl Parity {
    /// Opens `model` on each of `devices`, none of which stands in for another. Pins apply to all but the first. With
    /// `per_layer`, every tensor that an operator computes is compared too.
    pub fn new(model: &Model, options: &Options, devices: &[Device], per_layer: bool) -> Result<Self, Error> {
        edgerun_session::Parity::new(model, &with_drivers(options), devices, per_layer).map(Self)
    }
}

macro_rules! dereference {
    ($($name:ident),*) => {$(
        impl Deref for $name {
            type Target = edgerun_session::$name;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl DerefMut for $name {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.0
            }
        }
    )*};
}
dereference!(Session, Pipeline, Parity);

/// Reads `EDGERUN_DEVICE`, a list of devices with commas, for [`Options::devices`]. Without it the list is empty, which means `auto`.
pub fn devices_from_environment() -> Result<Vec<Device>, UnknownDevice> {
    let names = std::env::var_os("EDGERUN_DEVICE").unwrap_or_default();
    names.to_string_lossy().split(',').filter(|name| !name.is_empty()).map(str::parse).collect()
}
