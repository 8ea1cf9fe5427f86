//! Packed weights, which the programs of one model for different input shapes share.

use std::ops::Range;
use std::sync::Arc;

use edgerun_core::host::{LentWeights, WeightsKey};

use crate::buffer::Buffer;

/// The packed weights of one operator, in the plan that packed them.
#[derive(Clone)]
struct Entry {
    key: WeightsKey,
    plan: Arc<Buffer>,
    range: Range<usize>,
}

/// All that a program and those that it was resized from have packed. A new shape nearly always finds its own here; where
/// it needs another layout, as a very narrow image may, that one is added.
#[derive(Clone, Default)]
pub(crate) struct PackedWeights(
    /// Sorted by their keys.
    Vec<Entry>,
);

impl PackedWeights {
    pub(crate) fn keys(&self) -> Vec<WeightsKey> {
        self.0.iter().map(|entry| entry.key).collect()
    }

    /// The plan that holds each of them.
    pub(crate) fn plans(&self) -> impl Iterator<Item = &Arc<Buffer>> {
        self.0.iter().map(|entry| &entry.plan)
    }

    /// Adds those that lie in `plan`.
    pub(crate) fn extend(&mut self, plan: &Arc<Buffer>, packed: Vec<(WeightsKey, Range<usize>)>) {
        // A plan lists its own by operator, so each goes at or near the end.
        for (key, range) in packed {
            let position = self.0.partition_point(|entry| entry.key < key);
            self.0.insert(position, Entry { key, plan: Arc::clone(plan), range });
        }
    }
}

impl LentWeights for PackedWeights {
    fn get(&self, number: u32) -> &[u8] {
        let entry = &self.0[number as usize];
        &entry.plan[entry.range.clone()]
    }
}
