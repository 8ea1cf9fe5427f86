//! Looks at the start of a source without using it up.

use std::io::{self, Cursor, ErrorKind, Read};

/// Where an input's bytes come from. The decoders of sound need it to be `Send` and `Sync`.
pub(super) type Source<'a> = Box<dyn Read + Send + Sync + 'a>;

/// What a Linux pipe holds, so that one read empties it.
const READ_BYTES: usize = 64 << 10;

/// A source, and the bytes that have been read from it so far.
pub(super) struct Lookahead<'a> {
    source: Source<'a>,
    bytes: Vec<u8>,
    is_complete: bool,
}

impl<'a> Lookahead<'a> {
    pub(super) fn new(source: Source<'a>) -> Self {
        Self { source, bytes: Vec::new(), is_complete: false }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether the source has ended, so that [`bytes`](Self::bytes) is all of it.
    pub(super) fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Waits for any further bytes, or for the end. A live source may have no more to give for a long time.
    pub(super) fn read_more(&mut self) -> io::Result<()> {
        let mut block = [0; READ_BYTES];
        loop {
            match self.source.read(&mut block) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => {
                    let count = outcome?;
                    self.bytes.extend_from_slice(&block[..count]);
                    self.is_complete = count == 0;
                    return Ok(());
                }
            }
        }
    }

    /// Reads until there are at least `length` bytes, or to the end.
    pub(super) fn fill(&mut self, length: usize) -> io::Result<()> {
        while self.bytes.len() < length && !self.is_complete {
            self.read_more()?;
        }
        Ok(())
    }

    /// Whether the whole source has exactly `length` bytes.
    pub(super) fn has_length(&mut self, length: usize) -> io::Result<bool> {
        self.fill(length.saturating_add(1))?;
        Ok(self.bytes.len() == length)
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The source from its first byte again.
    pub(super) fn rewound(self) -> Source<'a> {
        let start = Cursor::new(self.bytes);
        // A terminal that has ended would wait for more if it were asked again.
        if self.is_complete { Box::new(start) } else { Box::new(start.chain(self.source)) }
    }
}
