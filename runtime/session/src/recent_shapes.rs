//! What a session has prepared for the input shapes that it had lately.

use edgerun_core::Limit;

use crate::program::Program;
use crate::runner::Runner;

/// Streams alternate between a few lengths or batch sizes. One that sweeps through many gains nothing from a cache.
const MAX_SHAPES: usize = 8;
/// Several shapes of any vision or audio model for the edge, and little beside the memory of a small Linux board.
const MAX_BYTES: usize = 64 << 20;

/// The runners for one set of input shapes.
pub(crate) struct Prepared {
    pub(crate) main: Runner,
    /// What answers while the device of `main` is out of order: the first of these that works.
    pub(crate) stand_ins: Vec<Runner>,
}

impl Prepared {
    pub(crate) fn arena_bytes(&self) -> usize {
        self.programs().map(Program::arena_bytes).sum()
    }

    pub(crate) fn programs(&self) -> impl Iterator<Item = &Program> + Clone {
        self.stand_ins.iter().chain([&self.main]).map(|runner| &*runner.program)
    }
}

/// A cache that drops what was least recently used.
#[derive(Default)]
pub(crate) struct RecentShapes {
    /// The least recently used is first.
    entries: Vec<Prepared>,
}

impl RecentShapes {
    /// Takes out the entry that `is_wanted`.
    pub(crate) fn take(&mut self, is_wanted: impl Fn(&Prepared) -> bool) -> Option<Prepared> {
        let position = self.entries.iter().rposition(is_wanted)?;
        Some(self.entries.remove(position))
    }

    /// Keeps `retired` if there is room. Together with `current`, the entries stay within the limit on arena bytes.
    pub(crate) fn keep(&mut self, retired: Prepared, current: &Prepared) {
        let limit = current.main.program.options.limits.get(Limit::ArenaBytes);
        let room = limit.saturating_sub(Program::joint_bytes(current.programs()) as u64).min(MAX_BYTES as u64) as usize;
        // One that cannot fit must not drive out those that can.
        if retired.arena_bytes() <= room {
            self.entries.push(retired);
        }
        while self.entries.len() > MAX_SHAPES || self.arena_bytes() > room {
            self.entries.remove(0);
        }
    }

    pub(crate) fn programs(&self) -> impl Iterator<Item = &Program> + Clone {
        self.entries.iter().flat_map(Prepared::programs)
    }

    fn arena_bytes(&self) -> usize {
        self.entries.iter().map(Prepared::arena_bytes).sum()
    }
}
