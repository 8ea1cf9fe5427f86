//! Which weights are on the chip.

/// Whose weights a package's are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    /// A number for the loaded model that is never used for another.
    pub model: u64,
    /// Tells apart the operators of one model.
    pub operator: usize,
    /// Whether the model is a segment of a pipeline. Segments share a token as co-compiled models do, but each assumes
    /// that the whole memory is its own.
    pub is_segment: bool,
}

/// The operators whose weights are kept track of.
const CAPACITY: usize = if cfg!(feature = "std") { 256 } else { 16 };

/// Models that were compiled together share a token and use separate parts of the memory, but each must load its own.
/// So do the operators of one model.
#[derive(Default)]
pub(super) struct Cache {
    token: u64,
    loaded: heapless::Vec<Owner, CAPACITY>,
}

impl Cache {
    /// Forgets what a run under `token` overwrites, and tells whether the weights of `owner` are there.
    pub(super) fn switch_to(&mut self, token: u64, owner: Owner) -> bool {
        let is_loaded = token != 0 && token == self.token && self.loaded.contains(&owner);
        let is_apart = |other: &Owner| other.model == owner.model || !(owner.is_segment || other.is_segment);
        let shares = token != 0 && token == self.token && self.loaded.iter().all(is_apart);
        if !is_loaded && !shares {
            self.loaded.clear();
        }
        self.token = token;
        is_loaded
    }

    pub(super) fn add(&mut self, owner: Owner) {
        if self.loaded.is_full() {
            self.loaded.remove(0);
        }
        let _ = self.loaded.push(owner);
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    /// For each run of a token and a model, whether it had to load.
    fn loads(runs: impl IntoIterator<Item = (u64, u64)>, is_segment: bool) -> Vec<bool> {
        let mut cache = Cache::default();
        let run = |(token, model)| {
            let owner = Owner { model, operator: 0, is_segment };
            !cache.switch_to(token, owner) && (cache.add(owner), true).1
        };
        runs.into_iter().map(run).collect()
    }

    #[test]
    fn co_compiled_models_load_once_each_until_another_token_evicts_them() {
        assert_eq!(
            loads([(7, 1), (7, 2), (7, 1), (7, 2), (8, 3), (7, 2)], false),
            [true, true, false, false, true, true]
        );
    }

    #[test]
    fn segments_and_programs_without_a_token_evict_everything() {
        assert_eq!(loads([(7, 1), (7, 1), (7, 2), (7, 1)], true), [true, false, true, true]);
        assert_eq!(loads([(7, 1), (0, 2), (7, 1)], false), [true; 3]);
    }

    #[test]
    fn a_full_table_forgets_the_oldest() {
        let last = CAPACITY as u64;
        let runs = (0..=last).chain([last, 1, 0]).map(|model| (7, model));
        assert_eq!(loads(runs, false)[CAPACITY + 1..], [false, false, true]);
    }
}
