//! The models that are loaded, with their sessions and sequences, within a bound on their count and their memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use edgerun::TensorInfo;

use super::HttpSettings;
use super::catalog::{Found, Source};
use super::instance::{Instance, Variant};
use super::refusal::Refusal;
use crate::lock;

const MAX_SEQUENCES: usize = 256;

pub(super) struct Store {
    max_models: usize,
    max_bytes: usize,
    sequence_lifetime: Duration,
    /// The least recently used is first.
    entries: Mutex<Vec<Arc<Entry>>>,
}

/// A loaded model. It stays for as long as a request holds it.
pub(super) struct Entry {
    pub(super) found: Found,
    /// Its inputs and outputs, once a client has asked.
    pub(super) description: OnceLock<[Vec<TensorInfo>; 2]>,
    instances: Mutex<HashMap<Key, Kept>>,
}

/// Which session of a model.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) variant: Variant,
    pub(super) sequence: Option<String>,
}

struct Kept {
    instance: Arc<Instance>,
    used: Instant,
}

pub(super) struct Usage {
    pub(super) models: usize,
    pub(super) bytes: usize,
    pub(super) sequences: usize,
}

impl Entry {
    pub(super) fn instance(&self, key: &Key) -> Option<Arc<Instance>> {
        let mut instances = lock(&self.instances);
        let kept = instances.get_mut(key)?;
        kept.used = Instant::now();
        Some(Arc::clone(&kept.instance))
    }

    pub(super) fn forget(&self, is_unwanted: impl Fn(&Key) -> bool) {
        self.take_out(|key, _| is_unwanted(key));
    }

    /// Closing a session may take long, so the caller does that once the locks are free.
    fn take_out(&self, is_unwanted: impl Fn(&Key, &Kept) -> bool) -> Vec<Kept> {
        lock(&self.instances).extract_if(|key, kept| is_unwanted(key, kept)).map(|(_, kept)| kept).collect()
    }

    fn sequences(&self) -> usize {
        lock(&self.instances).keys().filter(|key| key.sequence.is_some()).count()
    }

    fn bytes(&self) -> usize {
        self.found.model.bytes().len() + lock(&self.instances).values().map(|kept| kept.instance.bytes()).sum::<usize>()
    }
}

fn usage(entries: &[Arc<Entry>]) -> Usage {
    Usage {
        models: entries.len(),
        bytes: entries.iter().map(|entry| entry.bytes()).sum(),
        sequences: entries.iter().map(|entry| entry.sequences()).sum(),
    }
}

impl Store {
    pub(super) fn new(settings: &HttpSettings) -> Self {
        Self {
            max_models: settings.max_models,
            max_bytes: settings.max_memory_bytes,
            sequence_lifetime: settings.sequence_lifetime,
            entries: Mutex::default(),
        }
    }

    pub(super) fn find(&self, name: &str) -> Option<Arc<Entry>> {
        let mut entries = lock(&self.entries);
        // A file of the server's own goes before an upload of the same bytes, as it may have a twin, unless that has sequences.
        let matching = entries.iter().enumerate().filter(|(_, entry)| entry.found.answers_to(name));
        let rank =
            |entry: &Entry| (entry.sequences() == 0, entry.found.source == Source::Upload, entry.found.model.id());
        let (position, _) = matching.min_by_key(|(_, entry)| rank(entry))?;
        entries[position..].rotate_left(1);
        entries.last().cloned()
    }

    pub(super) fn add(&self, found: Found) -> Result<Arc<Entry>, Refusal> {
        // A file that was only touched keeps its sessions.
        let is_same = |old: &mut Arc<Entry>| (&old.found.name, &old.found.hash) == (&found.name, &found.hash);
        let old = lock(&self.entries).extract_if(.., is_same).next();
        let instances = old.map(|old| std::mem::take(&mut *lock(&old.instances))).unwrap_or_default();
        let entry = Arc::new(Entry { found, description: OnceLock::new(), instances: Mutex::new(instances) });
        lock(&self.entries).push(Arc::clone(&entry));
        self.make_room(&entry).inspect_err(|_| lock(&self.entries).retain(|other| !Arc::ptr_eq(other, &entry)))?;
        Ok(entry)
    }

    /// Keeps `instance` in `entry`, in place of any other of that `key`.
    pub(super) fn keep(&self, entry: &Entry, key: &Key, instance: Instance) -> Result<Arc<Instance>, Refusal> {
        if key.sequence.is_some() && entry.instance(key).is_none() && self.usage().sequences >= MAX_SEQUENCES {
            return Err(Refusal::overloaded(format!("{MAX_SEQUENCES} sequences are already open")));
        }
        let instance = Arc::new(instance);
        let kept = Kept { instance: Arc::clone(&instance), used: Instant::now() };
        let replaced = lock(&entry.instances).insert(key.clone(), kept);
        drop(replaced);
        self.make_room(entry).inspect_err(|_| entry.forget(|other| other == key))?;
        Ok(instance)
    }

    /// Unloads other models until the bounds hold, now that `grown` needs more. Those with sequences go last.
    pub(super) fn make_room(&self, grown: &Entry) -> Result<(), Refusal> {
        if grown.bytes() > self.max_bytes {
            let [needed, limit] = [grown.bytes(), self.max_bytes].map(|bytes| bytes.div_ceil(1_000_000));
            let cause = format!("the model needs {needed} MB, and the server's --max-memory-mb is {limit}");
            return Err(if grown.sequences() > 1 { Refusal::overloaded(cause) } else { Refusal::bad(cause) });
        }
        let mut unloaded = Vec::new();
        let mut entries = lock(&self.entries);
        while entries.len() > self.max_models || usage(&entries).bytes > self.max_bytes {
            let unused = entries.iter().enumerate().filter(|(_, entry)| Arc::strong_count(entry) == 1);
            let (position, _) = unused
                .min_by_key(|(_, entry)| entry.sequences() > 0)
                .ok_or_else(|| Refusal::overloaded("there is no room for the model while the others are in use"))?;
            unloaded.push(entries.remove(position));
        }
        Ok(())
    }

    pub(super) fn expire_sequences(&self) {
        let has_expired = |key: &Key, kept: &Kept| {
            key.sequence.is_some()
                && kept.used.elapsed() > self.sequence_lifetime
                && Arc::strong_count(&kept.instance) == 1
        };
        let expired = Vec::from_iter(lock(&self.entries).iter().map(|entry| entry.take_out(has_expired)));
        drop(expired);
    }

    pub(super) fn usage(&self) -> Usage {
        usage(&lock(&self.entries))
    }

    pub(super) fn uploads(&self) -> Vec<String> {
        let entries = lock(&self.entries);
        let uploads = entries.iter().filter(|entry| entry.found.source == Source::Upload);
        uploads.map(|entry| entry.found.name.clone()).collect()
    }

    /// One session on each device beside the CPU.
    pub(super) fn one_on_each_device(&self) -> Vec<Arc<Instance>> {
        let mut chosen = HashMap::new();
        for entry in lock(&self.entries).iter() {
            for Kept { instance, .. } in lock(&entry.instances).values().filter(|kept| !kept.instance.device.is_cpu()) {
                chosen.insert(instance.device.clone(), Arc::clone(instance));
            }
        }
        chosen.into_values().collect()
    }
}
