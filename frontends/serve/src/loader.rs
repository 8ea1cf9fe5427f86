//! Replaces the current model, away from the path of requests.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use edgerun::edgetpu::{Check, EdgeTpu};
use edgerun::{Device, Model, Options};
use edgerun_session::driver::Driver;

use crate::detector::{self, Detector};
use crate::log::{Refusals, one_line};
use crate::protocol::{Client, Data};
use crate::state::StateFolder;
use crate::{Error, Settings, lock};

const BETWEEN_SCANS: Duration = Duration::from_secs(2);
/// A stick that is attached and cannot be opened is tried again this often: while the twin answers, and while nothing does.
const BETWEEN_RETRIES: Duration = Duration::from_secs(60);
const BETWEEN_URGENT_RETRIES: Duration = Duration::from_secs(5);

/// The model that is being served.
pub(crate) struct Current {
    model: Model,
    /// Or why there is none so far, for an upload that only a stick can run.
    pub(crate) detector: Result<Detector, String>,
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
    /// Whether clients may be expecting a later model than the current one, until one of them says which it wants.
    pub(crate) is_in_doubt: AtomicBool,
    state: Option<StateFolder>,
}

pub(crate) struct Upload {
    pub(crate) client: Client,
    pub(crate) name: String,
    pub(crate) file: Data,
}

impl Loader {
    /// Starts with the upload that was kept, as clients may still be using it, or else with the model in `settings`.
    pub(crate) fn new(settings: Settings, refusals: Arc<Refusals>) -> Result<Self, Error> {
        let folder = settings.state_folder.as_deref().filter(|_| settings.max_upload_bytes.is_some());
        let state = folder.map(StateFolder::open).transpose()?;
        let loader = Self { settings, current: Mutex::new(None), refusals, is_in_doubt: false.into(), state };
        if let Some(kept) = loader.state.as_ref().and_then(StateFolder::kept)
            && let Err(error) = kept.map_err(Error::from).and_then(|kept| loader.serve_upload(kept.bytes(), None))
        {
            tracing::warn!("the last upload cannot be served: {error}");
        }
        if let Some(model) = loader.settings.model.as_ref().filter(|_| lock(&loader.current).is_none()) {
            let name = model.path().and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
            let detector = Detector::start(model, &loader.settings.options, &loader.settings, &loader.refusals)?;
            loader.serve(model, Ok(detector), name, true);
        }
        if loader.state.as_ref().is_some_and(StateFolder::may_be_stale) {
            tracing::warn!("the last upload may not have been saved, so no model is used until a client asks for it");
            loader.is_in_doubt.store(true, Ordering::Relaxed);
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

    /// Starts a detector, if need be without the twin that was named for an earlier model.
    fn start(&self, model: &Model, warns: bool) -> Result<Detector, Error> {
        let start = |options: &Options| Detector::start(model, options, &self.settings, &self.refusals);
        match start(&self.settings.options) {
            Err(Error::Runtime(error @ edgerun::Error::TwinMismatch { .. })) => {
                if warns {
                    tracing::warn!("going on without a twin, as {}", one_line(&error.to_string()));
                }
                start(&self.settings.options.clone().without_cpu_model())
            }
            other => other,
        }
    }

    /// Frigate never repeats an upload that was refused, so a good detector is taken even if nothing can run it now.
    fn serve_upload(&self, file: &[u8], name: Option<String>) -> Result<(), Error> {
        // The given model knows where its twin is.
        let given = self.settings.model.clone().filter(|given| given.bytes() == file);
        let model = given.map_or_else(|| Model::from_bytes(file), Ok)?;
        let detector = match self.start(&model, true) {
            Err(Error::Runtime(edgerun::Error::Device(trouble) | edgerun::Error::NoFallback { trouble, .. }))
                if self.settings.watched_sticks.is_some() =>
            {
                let found = edgerun::inspect(&model, &self.settings.options)?;
                detector::recognize(&model, &found.inputs, &found.outputs)?;
                tracing::warn!("nothing is detected until a stick can run the upload, as it has no twin and {trouble}");
                Err(format!("the model waits for a stick: {}", trouble.reason()))
            }
            other => Ok(other?),
        };
        self.serve(&model, detector, name, false);
        Ok(())
    }

    fn serve(&self, model: &Model, detector: Result<Detector, String>, name: Option<String>, is_given: bool) {
        if let Ok(detector) = &detector {
            let shown = name.as_deref().map_or("the last upload".into(), |name| format!("{:?}", one_line(name)));
            let devices = Vec::from_iter(detector.devices.iter().map(Device::to_string)).join(", ");
            tracing::info!("loaded {shown} ({}) on {devices}", detector.task);
            let driver =
                self.settings.watched_sticks.as_ref().filter(|_| detector.devices.iter().any(Device::is_accelerator));
            if let Some(Check { finding, fix: Some(fix), .. }) = driver.map(EdgeTpu::check_firmware) {
                tracing::warn!("{finding}. {fix}");
            }
        }
        let new = Current { model: model.clone(), detector, name, used: Instant::now(), is_given };
        let old = lock(&self.current).replace(new);
        // It finishes its requests, with the lock released.
        drop(old);
    }

    fn accept(&self, name: &str, file: &[u8]) -> Result<(), Error> {
        let is_served = self.rename_if_served(name, file);
        if !is_served {
            self.serve_upload(file, Some(name.into()))?;
        }
        self.is_in_doubt.store(false, Ordering::Relaxed);
        let state = self.state.as_ref().filter(|state| !is_served || state.has_lost_one());
        if let Some(Err(error)) = state.map(|state| state.keep(file)) {
            tracing::warn!("{error}; after a restart, the model must be uploaded again");
        }
        Ok(())
    }

    /// Whether `file` is the current model, which is then known by `name`.
    fn rename_if_served(&self, name: &str, file: &[u8]) -> bool {
        let mut current = lock(&self.current);
        let Some(current) = current.as_mut().filter(|current| current.model.bytes() == file) else { return false };
        current.is_given &= current.name.as_deref() == Some(name);
        current.name = Some(name.into());
        current.used = Instant::now();
        true
    }

    /// Loads the model anew if there are sticks that it does not use. Those that it has are recovered by the driver.
    fn take_on_sticks(&self, tried: &mut Vec<Device>, tried_at: &mut Instant) {
        let state = |current: &Current| {
            let devices = match &current.detector {
                Ok(detector) => detector.wants_sticks.then(|| detector.devices.clone())?,
                Err(_) => Vec::new(),
            };
            Some((current.model.clone(), devices, current.name.clone(), current.is_given))
        };
        let current = lock(&self.current).as_ref().and_then(state);
        let Some((driver, (model, devices, name, is_given))) = self.settings.watched_sticks.as_ref().zip(current)
        else {
            return;
        };
        let is_new = |device: &Device| device.is_accelerator() && !devices.contains(device);
        let unused = Vec::from_iter(driver.attached().unwrap_or_default().into_iter().filter(is_new));
        let between_retries = if devices.is_empty() { BETWEEN_URGENT_RETRIES } else { BETWEEN_RETRIES };
        let is_due = !devices.iter().any(Device::is_accelerator) && tried_at.elapsed() >= between_retries;
        if !unused.is_empty() && (unused != *tried || is_due) {
            *tried_at = Instant::now();
            match self.start(&model, false) {
                Ok(detector) if detector.devices.iter().any(is_new) => self.serve(&model, Ok(detector), name, is_given),
                Err(error) if unused != *tried => tracing::warn!("cannot take on another stick: {error}"),
                _ => {}
            }
        }
        *tried = unused;
    }
}
