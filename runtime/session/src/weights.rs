//! Packed weights, which the programs of one model for different input shapes share.

use std::ops::Range;
use std::sync::Arc;

use edgerun_core::host::{LentWeights, WeightsKey};

use crate::buffer::Buffer;

/// The packed weights of one operator, in the plan that packed them.
#[derive(Clone)]
struct Entry {
    key: WeightsKey,
    /// Its position in [`PackedWeights::plans`].
    plan: usize,
    range: Range<usize>,
}

/// All that a program and those that it was resized from have packed. A new shape nearly always finds its own here; where
/// it needs another layout, as a very narrow image may, that one is added.
#[derive(Clone, Default)]
pub(crate) struct PackedWeights {
    /// Sorted by their keys.
    entries: Vec<Entry>,
    plans: Vec<Arc<Buffer>>,
}

impl PackedWeights {
    pub(crate) fn keys(&self) -> Vec<WeightsKey> {
        self.entries.iter().map(|entry| entry.key).collect()
    }

    /// The plans that hold them, each once.
    pub(crate) fn plans(&self) -> &[Arc<Buffer>] {
        &self.plans
    }

    /// Adds those that lie in `plan`.
    pub(crate) fn extend(&mut self, plan: &Arc<Buffer>, packed: Vec<(WeightsKey, Range<usize>)>) {
        if packed.is_empty() {
            return;
        }
        // A plan lists its own by operator, so each goes at or near the end.
        for (key, range) in packed {
            let position = self.entries.partition_point(|entry| entry.key < key);
            self.entries.insert(position, Entry { key, plan: self.plans.len(), range });
        }
        self.plans.push(Arc::clone(plan));
    }
}

impl LentWeights for PackedWeights {
    fn get(&self, number: u32) -> &[u8] {
        let entry = &self.entries[number as usize];
        &self.plans[entry.plan][entry.range.clone()]
    }
}
