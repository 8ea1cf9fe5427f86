use std::io::Read;

use crate::Error;

/// Reads to the end. The limit stops at an endless device, or at an archive entry that inflates without bound.
pub(crate) fn read_limited(source: impl Read, limit_bytes: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    source.take((limit_bytes as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > limit_bytes { Err(Error::TooLarge { limit_bytes }) } else { Ok(bytes) }
}
