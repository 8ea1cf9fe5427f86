//! The inputs of a soak, round after round, each with the hash of its first answer.

use std::io::{self, Read, Seek, Write};

use sha2::{Digest, Sha256};
use tempfile::SpooledTempFile;

use crate::failure::Failure;
use crate::inputs::{BadFile, Feed, Group, MAX_HELD_BYTES};
use crate::terminal::{counted, note};

pub type Hash = [u8; 32];

/// Beyond this, the hashes go to a temporary file.
const MAX_HASH_BYTES: usize = 4 << 20;

pub struct Rounds<'a> {
    feed: Feed<'a>,
    /// The groups in a round.
    pub length: usize,
    /// Of all first answers.
    pub answer_sha256: String,
    hashes: SpooledTempFile,
    /// All groups, or none if they are too many. The files are then read again in each round.
    held: Vec<Group>,
    reading: Box<dyn Iterator<Item = Result<Group, BadFile>>>,
    current: Group,
    /// The place in the round.
    position: usize,
}

impl<'a> Rounds<'a> {
    /// Goes through the first round, until `answer` has none.
    pub fn after_first(
        mut feed: Feed<'a>,
        mut answer: impl FnMut(&[Vec<u8>]) -> Result<Option<Hash>, Failure>,
    ) -> Result<Self, Failure> {
        let mut hashes = SpooledTempFile::new(MAX_HASH_BYTES);
        let mut of_all = Sha256::new();
        let mut held = Vec::new();
        let mut bytes = 0_usize;
        let mut length = 0;
        while let Some(group) = feed.next().transpose()? {
            bytes = bytes.saturating_add(group.bytes());
            let fits = bytes <= MAX_HELD_BYTES || length == 0;
            if !fits && feed.is_live() {
                let count = counted(length, "input");
                note(&format!("warning: only the first {count} are repeated, as a pipe cannot be read again"));
                break;
            }
            let Some(hash) = answer(&group.tensors)? else { break };
            hashes.write_all(&hash).map_err(unwritable)?;
            of_all.update(hash);
            length += 1;
            if fits { held.push(group) } else { held = Vec::new() }
        }
        feed.progress.finish_and_clear();
        let answer_sha256 = format!("{:x}", of_all.finalize());
        let reading = Box::new(std::iter::empty());
        Ok(Self { feed, length, answer_sha256, hashes, held, reading, current: Group::default(), position: 0 })
    }

    pub fn next(&mut self) -> Result<(&[Vec<u8>], Hash), Failure> {
        let position = self.position;
        self.position = (position + 1) % self.length;
        if position == 0 {
            self.hashes.rewind().map_err(unwritable)?;
        }
        let mut hash = Hash::default();
        self.hashes.read_exact(&mut hash).map_err(unwritable)?;
        if let Some(group) = self.held.get(position) {
            return Ok((&group.tensors, hash));
        }
        if position == 0 {
            self.reading = Box::new(self.feed.again());
        }
        self.current =
            self.reading.next().ok_or_else(|| Failure::bad_files("the inputs have changed during the soak"))??;
        Ok((&self.current.tensors, hash))
    }
}

fn unwritable(error: io::Error) -> Failure {
    Failure::unwritable("a temporary file", error)
}
