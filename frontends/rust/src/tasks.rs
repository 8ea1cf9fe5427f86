//! From a photo or a sound to classes, boxes, masks, poses or wake words.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! # let jpeg = std::fs::read("examples/sample/cat.jpg")?;
//! let mut predictor = edgerun::tasks::Predictor::open("examples/sample/model.tflite")?;
//! let prediction = predictor.predict(&jpeg)?;
//! assert_eq!(prediction.classes()[0].label.as_deref(), Some("cat"));
//! # Ok::<(), edgerun::tasks::Error>(())
//! ```
//!
//! A [`Predictor`] recognizes the task, and prepares inputs as the `edgerun` command does. Beneath it, a [`Reader`] turns
//! files into tensors, and a [`Task`] turns outputs into [`Findings`].

use std::ops::{Deref, DerefMut};
use std::path::Path;

#[doc(inline)]
pub use edgerun_tasks::*;

use crate::{Model, with_drivers};

/// A model with its task: it converts an input, runs, and decodes the outputs.
pub struct Predictor(edgerun_tasks::Predictor);

impl Predictor {
    /// Reads a model, and prepares it with the default [`PredictorOptions`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(&Model::open(path)?)
    }

    /// Prepares `model` with the default [`PredictorOptions`].
    pub fn new(model: &Model) -> Result<Self, Error> {
        Self::with_options(model, &PredictorOptions::new())
    }

    /// Prepares `model`. What has to be guessed about it is logged as `tracing` warnings, and is in its `notes`.
    pub fn with_options(model: &Model, options: &PredictorOptions) -> Result<Self, Error> {
        edgerun_tasks::Predictor::with_options(model, &options.clone().map_session(with_drivers)).map(Self)
    }
}

impl Deref for Predictor {
    type Target = edgerun_tasks::Predictor;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Predictor {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
