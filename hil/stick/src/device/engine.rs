//! The compute core. It follows a program's steps, and hashes where the real one multiplies.

use std::collections::VecDeque;
use std::sync::Arc;

use xxhash_rust::xxh64::{Xxh64, xxh64};

use crate::Violation;
use crate::programs::{Program, Programs, Region, Step, Weights};
use crate::record::Record;

/// The output of one hint, made as it is read.
pub(super) struct Burst {
    seed: u64,
    position: usize,
    length: usize,
}

impl Burst {
    pub(super) fn remaining(&self) -> usize {
        self.length - self.position
    }

    /// A byte depends on its position alone, and not on where packets end.
    fn pour(&mut self, mut packet: &mut [u8]) {
        while !packet.is_empty() {
            let word = fastrand::Rng::with_seed(self.seed ^ (self.position / 8) as u64).u64(..).to_le_bytes();
            let word = &word[self.position % 8..];
            let (part, rest) = packet.split_at_mut(word.len().min(packet.len()));
            part.copy_from_slice(&word[..part.len()]);
            (self.position, packet) = (self.position + part.len(), rest);
        }
    }
}

struct Message {
    tag: u8,
    length: usize,
    missing: usize,
    hash: Xxh64,
}

struct Run {
    program: Arc<Program>,
    done: usize,
    /// Of every payload so far.
    digest: u64,
}

pub(super) struct Engine {
    programs: Arc<Programs>,
    /// The hash of what each region holds.
    weights: Vec<(Region, u64)>,
    message: Option<Message>,
    run: Option<Run>,
    output: Option<Burst>,
    /// Output of runs that sleep cut off. It is still in the endpoint.
    stale: VecDeque<Burst>,
    /// The tags of the unread events.
    pub(super) events: VecDeque<u8>,
    is_hung: bool,
    is_overheated: bool,
}

fn mix(digest: u64, value: u64) -> u64 {
    xxh64(&value.to_le_bytes(), digest)
}

impl Engine {
    pub(super) fn new(programs: Arc<Programs>) -> Self {
        Self {
            programs,
            weights: Vec::new(),
            message: None,
            run: None,
            output: None,
            stale: VecDeque::new(),
            events: VecDeque::with_capacity(16),
            is_hung: false,
            is_overheated: false,
        }
    }

    pub(super) fn is_hung(&self) -> bool {
        self.is_hung
    }

    pub(super) fn hang(&mut self) {
        (self.is_hung, self.output, self.run) = (true, None, None);
        self.events.clear();
    }

    pub(super) fn overheat(&mut self) {
        self.is_overheated = true;
        self.output.iter_mut().for_each(|burst| burst.seed = mix(burst.seed, 1));
    }

    pub(super) fn sleep(&mut self, record: &mut Record) {
        if self.next_burst().is_some() || !self.events.is_empty() {
            record.flag(Violation::SleptUndrained);
        }
        self.stale.extend(self.output.take());
        self.weights.clear();
        (self.message, self.run, self.is_hung, self.is_overheated) = (None, None, false, false);
    }

    /// Takes one bulk-out transfer.
    pub(super) fn take(&mut self, mut transfer: &[u8], record: &mut Record) -> Result<(), Violation> {
        let mut message = match self.message.take() {
            Some(message) => message,
            None => self.begin(&mut transfer, record)?,
        };
        message.missing = message.missing.checked_sub(transfer.len()).ok_or(Violation::TransferPastMessage)?;
        message.hash.update(transfer);
        if message.missing > 0 {
            self.message = Some(message);
            return Ok(());
        }
        self.finish(&message, record)
    }

    fn done(&self) -> &[Step] {
        self.run.as_ref().map_or(&[], |run| &run.program.steps[..run.done])
    }

    fn begin(&self, transfer: &mut &[u8], record: &mut Record) -> Result<Message, Violation> {
        if self.output.is_some() {
            return Err(Violation::MessageBeforeOutputWasRead);
        }
        let &[a, b, c, d, tag, 0, 0, 0, ref payload @ ..] = *transfer else { return Err(Violation::BadHeader) };
        *transfer = payload;
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        let fits = |step| matches!(step, Step::Take { tag: its, length: size, .. } if (its, size) == (tag, length));
        self.programs.find(self.done(), fits).ok_or(Violation::UnexpectedMessage { tag, length })?;
        if self.run.is_none() && self.events.len() > 1 {
            record.flag(Violation::EventsPiledUp);
        }
        Ok(Message { tag, length, missing: length, hash: Xxh64::new(0) })
    }

    fn finish(
        &mut self,
        &Message { tag, length, ref hash, .. }: &Message,
        record: &mut Record,
    ) -> Result<(), Violation> {
        let digest = hash.digest();
        let fits = |step| [Some(digest), None].into_iter().any(|digest| step == Step::Take { tag, length, digest });
        let program = self.programs.find(self.done(), fits).ok_or(Violation::UnknownProgram)?;
        let (done, before) = self.run.as_ref().map_or((0, 0), |run| (run.done, run.digest));
        self.run = Some(Run { program, done: done + 1, digest: mix(before, digest) });
        self.go_on(record);
        Ok(())
    }

    /// Runs until the program needs the host.
    fn go_on(&mut self, record: &mut Record) {
        let Some(mut run) = self.run.take() else { return };
        while self.output.is_none() {
            match run.program.steps.get(run.done) {
                None => return self.end(&run, record),
                Some(Step::Take { .. }) => break,
                Some(&Step::Signal(number)) => self.events.push_back(4 + number),
                Some(&Step::Give(length)) => {
                    let held = self.held_for(&run.program).unwrap_or(0);
                    let seed = [held, run.done as u64, self.is_overheated.into()].into_iter().fold(run.digest, mix);
                    self.output = Some(Burst { seed, position: 0, length });
                }
            }
            run.done += 1;
        }
        self.run = Some(run);
    }

    fn held_for(&self, program: &Program) -> Option<u64> {
        let Weights::Uses(wanted) = program.weights else { return None };
        self.weights.iter().find(|(region, _)| region.place == wanted.place).map(|&(_, digest)| digest)
    }

    fn end(&mut self, run: &Run, record: &mut Record) {
        match run.program.weights {
            Weights::Loads(new) => {
                let is_apart =
                    |old: &Region| old.token == new.token && old.place != new.place && !old.is_whole && !new.is_whole;
                self.weights.retain(|(old, _)| is_apart(old));
                self.weights.push((new, run.digest));
                record.counters.weight_loads += 1;
                return;
            }
            Weights::Uses(_) if self.held_for(&run.program).is_none() => record.flag(Violation::WeightsMissing),
            Weights::Uses(_) => {}
            Weights::Streams => self.weights.clear(),
        }
        record.counters.inferences += 1;
    }

    pub(super) fn next_burst(&self) -> Option<&Burst> {
        self.stale.front().or(self.output.as_ref())
    }

    /// Fills `packet` from the next burst, which must have that much left.
    pub(super) fn give(&mut self, packet: &mut [u8], record: &mut Record) {
        if let Some(burst) = self.stale.front_mut() {
            burst.pour(packet);
            self.stale.retain(|burst| burst.remaining() > 0);
        } else if let Some(burst) = &mut self.output {
            burst.pour(packet);
            if burst.remaining() == 0 {
                self.output = None;
                self.go_on(record);
            }
        }
    }
}
