//! The runtime's entry points, with the drivers of this build filled in.

use std::ops::{Deref, DerefMut};

use crate::{Error, Inspection, Model, Options};

/// `options`, with the process's own driver for each kind of device that it names none for.
fn with_drivers(options: &Options) -> Options {
    #[cfg(feature = "edgetpu")]
    {
        use crate::edgetpu::EdgeTpu;
        static EDGE_TPU: std::sync::LazyLock<EdgeTpu> = std::sync::LazyLock::new(|| EdgeTpu::new(Default::default()));
        options.clone().driver(EDGE_TPU.clone())
    }
    #[cfg(not(feature = "edgetpu"))]
    options.clone()
}

/// Prepares `model` as a session would, without running it or opening a device. Operators that cannot run are listed,
/// and are no error.
pub fn inspect(model: &Model, options: &Options) -> Result<Inspection, Error> {
    edgerun_session::inspect(model, &with_drivers(options))
}

/// A model that is ready to run, with its inputs, outputs and state.
///
/// Whatever is wrong with a model is an error when the session is made. After that, `invoke` allocates nothing while the
/// device is well.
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
dereference!(Session, Pipeline);
