//! The bytes that format 1 stores as a seed.

use std::ops::Range;

/// The bytes at `positions` of the sequence of `seed`.
pub(crate) fn generate(seed: u32, positions: Range<usize>) -> impl Iterator<Item = u8> {
    positions.map(move |position| {
        let mixed = (position as u32).wrapping_add(seed << 24).wrapping_mul(0x9e37_79b1);
        ((mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca77) >> 24) as u8
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_published_bytes() {
        assert_eq!(hex::encode(Vec::from_iter(generate(1, 0..8))), "54a4a2c1fd89b3ce");
        assert_eq!(hex::encode(Vec::from_iter(generate(128, 4..8))), "e58cc4aa");
    }
}
