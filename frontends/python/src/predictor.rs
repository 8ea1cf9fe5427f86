//! The predictor, its stream and its predictions.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};

use edgerun::tasks::{self, Error, ImageShape, InputOptions, PredictorOptions, Selection, Source, TaskChoice};
use edgerun::{ErrorKind, Options};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyIterator};

use crate::model::Model;
use crate::source::Given;
use crate::{devices_or_environment, runtime_error, value_error};

pyo3::create_exception!(edgerun._native, BadFrame, pyo3::exceptions::PyValueError);

/// The arguments of `Predictor` in Python.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings<'py> {
    devices: Vec<String>,
    threads: Option<usize>,
    twin: Option<PyRef<'py, Model>>,
    task: Option<String>,
    label_file: Option<PathBuf>,
    label_names: Option<Vec<String>>,
    anchors: Option<PathBuf>,
    manifest: Option<PathBuf>,
    classes: Option<Vec<String>>,
    top: Option<usize>,
    threshold: Option<f32>,
    iou: Option<f32>,
    fit: Option<String>,
    mean: Option<Vec<f32>>,
    std: Option<Vec<f32>>,
    model_sample_rate: Option<u32>,
    hop: Option<f64>,
}

impl Settings<'_> {
    fn options(self) -> PyResult<PredictorOptions> {
        let mut session = Options::new().devices(devices_or_environment(&self.devices)?);
        session = self.threads.into_iter().fold(session, Options::threads);
        session = self.twin.map(|twin| twin.0.clone()).into_iter().fold(session, Options::cpu_model);
        let mut selection = Selection::default();
        selection.top = self.top;
        selection.threshold = self.threshold;
        selection.overlap = self.iou;
        let mut input = InputOptions::default();
        input.fit = self.fit.map(|name| name.parse()).transpose().map_err(value_error)?;
        input.means = self.mean;
        input.deviations = self.std;
        input.sample_rate = self.model_sample_rate;
        input.hop_seconds = self.hop;
        let task = self.task.map(|name| name.parse::<TaskChoice>()).transpose().map_err(value_error)?;
        let mut options = PredictorOptions::new().session(session).task(task.unwrap_or_default());
        options = self.label_file.into_iter().fold(options, PredictorOptions::labels);
        options = self.label_names.into_iter().fold(options, PredictorOptions::label_names);
        options = self.anchors.into_iter().fold(options, PredictorOptions::anchors);
        options = self.manifest.into_iter().fold(options, PredictorOptions::manifest);
        options = self.classes.into_iter().fold(options, PredictorOptions::classes);
        Ok(options.selection(selection).input(input))
    }
}

fn exception(error: Error) -> PyErr {
    let cause = if let Error::File { cause, .. } = &error { &**cause } else { &error };
    match cause {
        Error::Io(cause) => std::io::Error::new(cause.kind(), error.to_string()).into(),
        Error::Runtime(cause) if !matches!(cause.kind(), ErrorKind::Usage | ErrorKind::Model) => runtime_error(error),
        Error::BadFrame { .. } | Error::PhotoDamaged(_) | Error::RawLength { .. } | Error::Empty => {
            BadFrame::new_err(error.to_string())
        }
        _ => value_error(error),
    }
}

/// Waiting with the GIL held would block the thread that has the lock.
fn try_lock<T>(mutex: &Mutex<T>) -> PyResult<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Ok(guard),
        Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => Err(runtime_error("another thread is using the predictor")),
    }
}

#[pyclass(frozen, module = "edgerun._native")]
pub struct Predictor {
    predictor: Mutex<tasks::Predictor>,
    #[pyo3(get)]
    task: Option<String>,
    /// What has been guessed or left out.
    #[pyo3(get)]
    doubts: Vec<String>,
    #[pyo3(get)]
    takes_pictures: bool,
    #[pyo3(get)]
    takes_sound: bool,
}

#[pymethods]
impl Predictor {
    #[new]
    fn new(python: Python, model: &Model, settings: Settings) -> PyResult<Self> {
        let options = settings.options()?;
        let predictor = python.detach(|| tasks::Predictor::with_options(&model.0, &options)).map_err(exception)?;
        let takes_sound = predictor.reader().takes_sound();
        Ok(Self {
            task: predictor.task().map(|task| task.kind().to_string()),
            doubts: [predictor.warnings(), predictor.notes()].concat(),
            takes_pictures: predictor.engine().inputs().first().and_then(ImageShape::of).is_some(),
            takes_sound,
            predictor: predictor.into(),
        })
    }

    fn predict(&self, python: Python, given: Given) -> PyResult<Prediction> {
        let source = given.borrowed()?;
        let predictor = &mut *try_lock(&self.predictor)?;
        python.detach(|| predictor.predict(source)).map(Prediction).map_err(exception)
    }

    fn stream(&self, python: Python, sources: Py<PyIterator>) -> PyResult<Predictions> {
        let failure = Arc::default();
        let sources = Sources { iterator: sources, failure: Arc::clone(&failure) };
        let predictor = &mut *try_lock(&self.predictor)?;
        let predictions = python.detach(move || predictor.stream(sources)).map_err(exception)?;
        Ok(Predictions { predictions: predictions.into(), failure })
    }
}

/// A Python iterator. It ends at an exception, which is raised after the predictions that are under way.
struct Sources {
    iterator: Py<PyIterator>,
    failure: Arc<Mutex<Option<PyErr>>>,
}

impl Iterator for Sources {
    type Item = Source<'static>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = |python: Python| {
            Some(self.iterator.bind(python).clone().next()?.and_then(|item| item.extract::<Given>()?.owned()))
        };
        let keep = |error| *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        Python::attach(next)?.map_err(keep).ok()
    }
}

#[pyclass(frozen, module = "edgerun._native")]
struct Predictions {
    predictions: Mutex<tasks::Predictions<Sources>>,
    failure: Arc<Mutex<Option<PyErr>>>,
}

#[pymethods]
impl Predictions {
    /// None at the end. It can be called again after a `BadFrame`.
    fn next(&self, python: Python) -> PyResult<Option<Prediction>> {
        let predictions = &mut *try_lock(&self.predictions)?;
        match python.detach(|| predictions.next()) {
            Some(outcome) => outcome.map(|prediction| Some(Prediction(prediction))).map_err(exception),
            None => try_lock(&self.failure)?.take().map_or(Ok(None), Err),
        }
    }
}

#[pyclass(frozen, module = "edgerun._native")]
struct Prediction(tasks::Prediction);

#[pymethods]
impl Prediction {
    fn json(&self, has_tensors: bool) -> String {
        if has_tensors { self.0.to_json() } else { self.0.to_json_without_tensors() }
    }

    fn warnings(&self) -> &[String] {
        self.0.warnings()
    }

    fn fallback(&self) -> Option<String> {
        let notice =
            |stage: &tasks::Stage| Some(format!("running on {}, because {}", stage.device, stage.fallback.as_ref()?));
        self.0.stages().iter().find_map(notice)
    }

    /// The type, the shape and the bytes of each.
    fn outputs<'py>(&self, python: Python<'py>) -> Vec<(&'static str, Vec<usize>, Bound<'py, PyByteArray>)> {
        let outputs = self.0.outputs();
        outputs
            .map(|(tensor, bytes)| (tensor.element.name(), tensor.shape.clone(), PyByteArray::new(python, bytes)))
            .collect()
    }

    /// The photo's height and width, and each pixel's class as an int32, or -1 where the model saw none.
    fn class_map(&self) -> Option<([u32; 2], Vec<u8>)> {
        let [width, height] = self.0.photo_size()?;
        let classes = (0..height).flat_map(|y| (0..width).map(move |x| self.0.class_at(x, y)));
        Some((
            [height, width],
            classes.flat_map(|class| class.map_or(-1, |class| class as i32).to_le_bytes()).collect(),
        ))
    }

    fn draw(&self, python: Python, extension: &str, picture: Option<Given>) -> PyResult<Vec<u8>> {
        let pixels = picture.as_ref().map(Given::pixels).transpose()?;
        let draw = || match pixels {
            Some(pixels) => self.0.draw_on(pixels, extension),
            None => self.0.draw(extension),
        };
        python.detach(draw).map_err(exception)
    }
}
