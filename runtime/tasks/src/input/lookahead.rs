//! Looks at the start of a source without using it up.

use std::io::{self, Cursor, ErrorKind, Read};

use crate::Error;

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
        self.is_complete = read_some(&mut self.source, &mut self.bytes)? == 0;
        Ok(())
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

/// Waits for any bytes, and adds them to `bytes`. It returns their number, which is 0 at the end.
pub(super) fn read_some(source: &mut dyn Read, bytes: &mut Vec<u8>) -> io::Result<usize> {
    let mut block = [0; READ_BYTES];
    loop {
        match source.read(&mut block) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome.inspect(|&count| bytes.extend_from_slice(&block[..count])),
        }
    }
}

pub(super) fn up_to(source: &mut dyn Read, length: usize) -> io::Result<Vec<u8>> {
    /// Room for a 4K frame is made at once. Beyond that, only bytes that really come take memory.
    const MAX_RESERVED_BYTES: usize = 32 << 20;
    let mut bytes = Vec::with_capacity(length.min(MAX_RESERVED_BYTES));
    source.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// None if the source has ended between two frames.
pub(super) fn whole_frame(source: &mut dyn Read, frame_bytes: usize) -> Result<Option<Vec<u8>>, Error> {
    match up_to(source, frame_bytes)? {
        frame if frame.is_empty() => Ok(None),
        frame if frame.len() == frame_bytes => Ok(Some(frame)),
        part => Err(Error::PartialFrame { found_bytes: part.len(), frame_bytes }),
    }
}
