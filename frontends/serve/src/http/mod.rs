//! Any model over HTTP, in the Open Inference Protocol.
//!
//! Each connection has a thread, which waits for its turn at a device and then runs the model itself. A request so
//! passes between no threads, which on a small machine would cost more than all of HTTP.

mod body;
mod catalog;
mod connections;
mod describe;
mod infer;
mod instance;
mod json_values;
mod refusal;
mod routes;
mod settings;
mod store;
mod tensors;
mod turns;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub(crate) use connections::HttpServer;
use edgerun::{Device, Options};
pub use settings::{HttpAddress, HttpSettings, Token};

use self::body::Budget;
use self::catalog::Catalog;
use self::store::Store;
use self::turns::Turns;
use crate::log::Refusals;
use crate::{Error, Settings, lock};

/// What all connections share.
struct Service {
    settings: Settings,
    http: HttpSettings,
    /// For all sessions, which so share their threads.
    options: Options,
    catalog: Catalog,
    store: Store,
    budget: Budget,
    /// One model is read or prepared at a time, while those that are ready go on running.
    loading: Turns,
    devices: Mutex<HashMap<Device, Arc<Turns>>>,
    refusals: Arc<Refusals>,
}

impl Service {
    fn new(settings: &Settings, http: &HttpSettings, refusals: Arc<Refusals>) -> Result<Self, Error> {
        Ok(Self {
            settings: settings.clone(),
            http: http.clone(),
            options: settings.options.clone().for_server(http.max_memory_bytes as u64)?,
            catalog: Catalog::new(http.model_folder.clone(), settings.model.clone())?,
            store: Store::new(http),
            budget: Budget::new(settings.max_upload_bytes.unwrap_or(0)),
            loading: Turns::new(settings.max_wait, false),
            devices: Mutex::default(),
            refusals,
        })
    }

    fn turns_at(&self, device: &Device) -> Arc<Turns> {
        let new = || Arc::new(Turns::new(self.settings.max_wait, device.is_accelerator()));
        Arc::clone(lock(&self.devices).entry(device.clone()).or_insert_with(new))
    }
}
