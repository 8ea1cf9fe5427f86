//! The FlexBuffers maps in which custom operators keep their settings.

use crate::Error;
use crate::flatbuffer::{scalar, slice};

const MALFORMED: Error = Error::Malformed("a custom operator's options are not a FlexBuffers map");

const INT: u8 = 1;
const UINT: u8 = 2;
const FLOAT: u8 = 3;
const STRING: u8 = 5;
const MAP: u8 = 9;
/// Untyped, and of each scalar type, keys and strings.
const VECTORS: [u8; 6] = [10, 11, 12, 13, 14, 15];
const BLOB: u8 = 25;
const BOOL: u8 = 26;

/// A map from names to values.
#[derive(Clone, Copy, Debug)]
pub struct FlexMap<'a> {
    bytes: &'a [u8],
    values: u64,
    width: u64,
    count: u64,
    keys: u64,
    key_width: u64,
}

fn unsigned(bytes: &[u8], at: u64, width: u64) -> Result<u64, Error> {
    if !matches!(width, 1 | 2 | 4 | 8) {
        return Err(MALFORMED);
    }
    Ok(slice(bytes, at, width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// Offsets in this format point backwards.
fn follow(bytes: &[u8], at: u64, width: u64) -> Result<u64, Error> {
    at.checked_sub(unsigned(bytes, at, width)?).ok_or(MALFORMED)
}

impl<'a> FlexMap<'a> {
    /// Reads a buffer whose root is a map.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let &[.., kind, root_width] = bytes else { return Err(MALFORMED) };
        if kind >> 2 != MAP {
            return Err(MALFORMED);
        }
        let root = (bytes.len() as u64 - 2).checked_sub(root_width.into()).ok_or(MALFORMED)?;
        let values = follow(bytes, root, root_width.into())?;
        let width = 1 << (kind & 3);
        let header = values.checked_sub(3 * width).ok_or(MALFORMED)?;
        let count = unsigned(bytes, header + 2 * width, width)?;
        slice(bytes, values, count.saturating_mul(width + 1))?;
        let (keys, key_width) = (follow(bytes, header, width)?, unsigned(bytes, header + width, width)?);
        Ok(Self { bytes, values, width, count, keys, key_width })
    }

    /// The integer, float or boolean under `key`.
    pub fn number(&self, key: &str) -> Result<Option<f64>, Error> {
        let Some((at, packed_type)) = self.entry(key)? else { return Ok(None) };
        let kind = packed_type >> 2;
        let bits = unsigned(self.bytes, at, self.width)?;
        let unused = 64 - 8 * self.width;
        Ok(Some(match (kind, self.width) {
            (INT, _) => ((bits << unused) as i64 >> unused) as f64,
            (UINT | BOOL, _) => bits as f64,
            (FLOAT, 4) => f32::from_bits(bits as u32).into(),
            (FLOAT, 8) => f64::from_bits(bits),
            _ => return Err(Error::Malformed("a custom operator's option is not a number")),
        }))
    }

    /// The bytes of the string or blob under `key`.
    pub fn bytes(&self, key: &str) -> Result<Option<&'a [u8]>, Error> {
        self.sized(key, &[STRING, BLOB])?.map(|(start, length)| slice(self.bytes, start, length)).transpose()
    }

    /// The number of elements in the vector under `key`.
    pub fn vector_length(&self, key: &str) -> Result<Option<u64>, Error> {
        Ok(self.sized(key, &VECTORS)?.map(|(_, length)| length))
    }

    /// Where the contents of a value of one of `kinds` start, and the length that precedes them.
    fn sized(&self, key: &str, kinds: &[u8]) -> Result<Option<(u64, u64)>, Error> {
        let Some((at, packed_type)) = self.entry(key)? else { return Ok(None) };
        if !kinds.contains(&(packed_type >> 2)) {
            return Err(Error::Malformed("a custom operator's option has the wrong type"));
        }
        let (start, width) = (follow(self.bytes, at, self.width)?, 1 << (packed_type & 3));
        Ok(Some((start, unsigned(self.bytes, start.checked_sub(width).ok_or(MALFORMED)?, width)?)))
    }

    /// The position of the value under `key`, and its type and width packed in a byte.
    fn entry(&self, key: &str) -> Result<Option<(u64, u8)>, Error> {
        let Some(index) = self.find(key)? else { return Ok(None) };
        Ok(Some((self.values + index * self.width, scalar(self.bytes, self.values + self.count * self.width + index)?)))
    }

    fn find(&self, key: &str) -> Result<Option<u64>, Error> {
        for index in 0..self.count {
            let at = self.keys.saturating_add(index.saturating_mul(self.key_width));
            let start = follow(self.bytes, at, self.key_width)?;
            if slice(self.bytes, start, key.len() as u64 + 1)
                .is_ok_and(|name| name.split_last() == Some((&0, key.as_bytes())))
            {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `{"a": -2, "bc": true}`, one byte wide.
    const SAMPLE: &[u8] = &[b'a', 0, b'b', b'c', 0, 2, 6, 5, 2, 1, 2, 0xfe, 1, INT << 2, BOOL << 2, 4, MAP << 2, 1];

    #[test]
    fn reads_numbers_by_whole_key() {
        let map = FlexMap::parse(SAMPLE).unwrap();
        assert_eq!(map.number("a"), Ok(Some(-2.0)));
        assert_eq!(map.number("bc"), Ok(Some(1.0)));
        assert_eq!(map.number("b"), Ok(None));
    }

    #[test]
    fn damage_gives_errors_not_panics() {
        let mut refused = 0;
        for at in 0..SAMPLE.len() {
            for value in 0..=255 {
                let mut bytes: [u8; 18] = SAMPLE.try_into().unwrap();
                bytes[at] = value;
                refused += usize::from(FlexMap::parse(&bytes).and_then(|map| map.number("bc")).is_err());
            }
        }
        assert!(refused > 1000, "only {refused} damaged maps were refused");
    }
}
