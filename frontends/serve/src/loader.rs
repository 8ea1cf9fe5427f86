//! Replaces the current model, away from the path of requests.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use edgerun::{Device, Model};
use edgerun_session::driver::Driver;

use crate::detector::Detector;
use crate::log::{Refusals, one_line};
use crate::protocol::{Client, Data};
use crate::{Error, Settings, lock};

/// The one file in the state folder. The name that a client gives is never part of a path.
const KEPT_MODEL: &str = "last-upload.tflite";
const BETWEEN_SCANS: Duration = Duration::from_secs(2);
/// A stick that is attached and cannot be opened is tried again this often.
const BETWEEN_RETRIES: Duration = Duration::from_secs(60);

/// The model that is being served.
pub(crate) struct Current {
    pub(crate) detector: Detector,
    pub(crate) name: Option<String>,
    /// When a client last used it.
    pub(crate) used: Instant,
    /// Whether it is the file that the server was given, whose name always holds.
    pub(crate) is_given: bool,
}

/// What the threads share.
pub(crate) struct Loader {
    pub(crate) settings: Settings,
    pub(crate) current: Mutex<Option<Current>>,
    pub(crate) refusals: Arc<Refusals>,
}

pub(crate) struct Upload {
    pub(crate) client: Client,
    pub(crate) name: String,
    pub(crate) file: Data,
}

impl Loader {
    /// Starts with the upload that was kept, as clients may still be using it, or else with the model in `settings`.
    pub(crate) fn new(settings: Settings) -> Result<Self, Error> {
        let loader = Self { settings, current: Mutex::new(None), refusals: Arc::default() };
        let folder = loader.settings.state_folder.as_ref().filter(|_| loader.settings.max_upload_bytes.is_some());
        if let Some(folder) = folder {
            fs::create_dir_all(folder).map_err(|cause| Error::StateFolder { folder: folder.clone(), cause })?;
        }
        if let Some(path) = folder.map(|folder| folder.join(KEPT_MODEL)).filter(|path| path.exists()) {
            match Model::open(path).map_err(Error::from).and_then(|kept| loader.start(&loader.model_of(kept.bytes())?))
            {
                Ok(detector) => loader.serve(detector, None, false),
                Err(error) => tracing::warn!("the last upload cannot be served: {error}"),
            }
        }
        if let Some(model) = loader.settings.model.as_ref().filter(|_| lock(&loader.current).is_none()) {
            let name = model.path().and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
            loader.serve(loader.start(model)?, name, true);
        }
        Ok(loader)
    }

    pub(crate) fn work(&self, uploads: &Receiver<Upload>) {
        let (mut tried, mut tried_at) = (Vec::new(), Instant::now());
        loop {
            match uploads.recv_timeout(BETWEEN_SCANS) {
                Ok(Upload { client, name, file }) => {
                    client.answer_upload(self.accept(&name, file.bytes()).map_err(|error| {
                        tracing::warn!("refused the upload {:?}: {}", one_line(&name), one_line(&error.to_string()));
                        error.to_string()
                    }))
                }
                Err(RecvTimeoutError::Timeout) => self.take_on_sticks(&mut tried, &mut tried_at),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// The given model knows where its twin is.
    fn model_of(&self, file: &[u8]) -> Result<Model, edgerun::Error> {
        self.settings.model.clone().filter(|given| given.bytes() == file).map_or_else(|| Model::from_bytes(file), Ok)
    }

    fn start(&self, model: &Model) -> Result<Detector, Error> {
        Detector::start(model, &self.settings, &self.refusals)
    }

    fn serve(&self, detector: Detector, name: Option<String>, is_given: bool) {
        let shown = name.as_deref().map_or("the last upload".into(), |name| format!("{:?}", one_line(name)));
        let devices = Vec::from_iter(detector.devices.iter().map(Device::to_string)).join(", ");
        tracing::info!("loaded {shown} ({}) on {devices}", detector.task);
        let old = lock(&self.current).replace(Current { detector, name, used: Instant::now(), is_given });
        // It finishes its requests, with the lock released.
        drop(old);
    }

    fn accept(&self, name: &str, file: &[u8]) -> Result<(), Error> {
        if let Some(current) = lock(&self.current).as_mut().filter(|current| current.detector.model.bytes() == file) {
            current.is_given &= current.name.as_deref() == Some(name);
            (current.name, current.used) = (Some(name.into()), Instant::now());
            return Ok(());
        }
        self.serve(self.start(&self.model_of(file)?)?, Some(name.into()), false);
        if let Some(folder) = &self.settings.state_folder
            && let Err(cause) = keep(folder, file)
        {
            tracing::warn!("{}", Error::StateFolder { folder: folder.clone(), cause });
        }
        Ok(())
    }

    /// Loads the model anew if there are sticks that it does not use. Those that it has are recovered by the driver.
    fn take_on_sticks(&self, tried: &mut Vec<Device>, tried_at: &mut Instant) {
        let state = |current: &Current| {
            (current.detector.model.clone(), current.detector.devices.clone(), current.name.clone(), current.is_given)
        };
        let current = lock(&self.current).as_ref().filter(|current| current.detector.wants_sticks).map(state);
        let Some((driver, (model, devices, name, is_given))) = self.settings.watched_sticks.as_ref().zip(current)
        else {
            return;
        };
        let is_new = |device: &Device| device.is_accelerator() && !devices.contains(device);
        let unused = Vec::from_iter(driver.attached().unwrap_or_default().into_iter().filter(is_new));
        let is_due = !devices.iter().any(Device::is_accelerator) && tried_at.elapsed() >= BETWEEN_RETRIES;
        if !unused.is_empty() && (unused != *tried || is_due) {
            *tried_at = Instant::now();
            match self.start(&model) {
                Ok(detector) if detector.devices.iter().any(is_new) => self.serve(detector, name, is_given),
                Ok(_) => {}
                Err(error) => tracing::warn!("cannot take on another stick: {error}"),
            }
        }
        *tried = unused;
    }
}

fn keep(folder: &Path, file: &[u8]) -> io::Result<()> {
    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    temporary.write_all(file)?;
    temporary.as_file().sync_all()?;
    temporary.persist(folder.join(KEPT_MODEL))?;
    Ok(())
}
