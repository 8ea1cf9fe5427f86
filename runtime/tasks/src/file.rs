use std::io::Read;

use crate::Error;

/// Reads to the end. The limit stops at an endless device, or at an archive entry that inflates without bound.
pub(crate) fn read_limited(source: impl Read, limit_bytes: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    source.take((limit_bytes as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > limit_bytes { Err(Error::TooLarge { limit_bytes }) } else { Ok(bytes) }
}

/// The text in `bytes`, which are UTF-8, or UTF-16 with a byte-order mark. Every line then ends in `\n` alone.
pub fn decode_text(bytes: &[u8]) -> Result<String, Error> {
    // A byte-order mark overrides the encoding. Without one, UTF-16 shows as NUL characters.
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.lines().position(|line| line.contains(['\0', char::REPLACEMENT_CHARACTER])) {
        Some(index) => Err(Error::TextEncoding { line: index + 1 }),
        None => Ok(text),
    }
}
