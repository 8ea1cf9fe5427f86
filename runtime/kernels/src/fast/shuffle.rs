//! Shuffles of 16 bytes. Every x86-64 and AArch64 CPU has instructions for them, so they need no proof of the CPU.

use bytemuck::cast;

/// Whether [`zip`] takes two instructions. Elsewhere it moves one element at a time.
pub(crate) const HAS_ZIP: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Interleaves the elements of `a` and `b`, which have `WIDTH` bytes: 1, 2, 4 or 8.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn zip<const WIDTH: usize>(a: [u8; 16], b: [u8; 16]) -> [[u8; 16]; 2] {
    use core::arch::x86_64::*;

    let a = cast(a);
    let b = cast(b);
    // SAFETY: every x86-64 CPU has SSE2.
    cast(unsafe {
        match WIDTH {
            1 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
            2 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
            4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
            _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
        }
    })
}

/// Interleaves the elements of `a` and `b`, which have `WIDTH` bytes: 1, 2, 4 or 8.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub(crate) fn zip<const WIDTH: usize>(a: [u8; 16], b: [u8; 16]) -> [[u8; 16]; 2] {
    use core::arch::aarch64::*;

    // SAFETY: every AArch64 CPU with floating point has NEON.
    unsafe {
        match WIDTH {
            1 => cast([vzip1q_u8(cast(a), cast(b)), vzip2q_u8(cast(a), cast(b))]),
            2 => cast([vzip1q_u16(cast(a), cast(b)), vzip2q_u16(cast(a), cast(b))]),
            4 => cast([vzip1q_u32(cast(a), cast(b)), vzip2q_u32(cast(a), cast(b))]),
            _ => cast([vzip1q_u64(cast(a), cast(b)), vzip2q_u64(cast(a), cast(b))]),
        }
    }
}

/// Interleaves the elements of `a` and `b`, which have `WIDTH` bytes: 1, 2, 4 or 8.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) fn zip<const WIDTH: usize>(a: [u8; 16], b: [u8; 16]) -> [[u8; 16]; 2] {
    cast(core::array::from_fn::<_, 32, _>(|at| {
        let element = at / WIDTH;
        [&a, &b][element % 2][element / 2 * WIDTH + at % WIDTH]
    }))
}

/// The place of the first of the largest of `bytes`, which are at least 16, once each is xored with `flip`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn first_largest(bytes: &[u8], flip: u8) -> usize {
    use core::arch::x86_64::*;

    // SAFETY: every x86-64 CPU has SSE2.
    unsafe {
        let flipped = |block: [u8; 16]| _mm_xor_si128(cast(block), _mm_set1_epi8(flip as i8));
        let mut largest =
            blocks(bytes).fold(_mm_setzero_si128(), |largest, (_, block)| _mm_max_epu8(largest, flipped(block)));
        largest = _mm_max_epu8(largest, _mm_srli_si128::<8>(largest));
        largest = _mm_max_epu8(largest, _mm_srli_si128::<4>(largest));
        largest = _mm_max_epu8(largest, _mm_srli_si128::<2>(largest));
        largest = _mm_max_epu8(largest, _mm_srli_si128::<1>(largest));
        let wanted = _mm_set1_epi8(_mm_cvtsi128_si32(largest) as i8 ^ flip as i8);
        first_match::<1>(bytes, |block| _mm_movemask_epi8(_mm_cmpeq_epi8(cast(block), wanted)) as u64)
    }
}

/// The place of the first of the largest of `bytes`, which are at least 16, once each is xored with `flip`.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub(super) fn first_largest(bytes: &[u8], flip: u8) -> usize {
    use core::arch::aarch64::*;

    // SAFETY: every AArch64 CPU with floating point has NEON.
    unsafe {
        let flip = vdupq_n_u8(flip);
        let largest =
            blocks(bytes).fold(vdupq_n_u8(0), |largest, (_, block)| vmaxq_u8(largest, veorq_u8(cast(block), flip)));
        let wanted = veorq_u8(vdupq_n_u8(vmaxvq_u8(largest)), flip);
        // Narrowing leaves four bits of each comparison.
        first_match::<4>(bytes, |block| cast(vshrn_n_u16::<4>(cast(vceqq_u8(cast(block), wanted)))))
    }
}

/// The place of the first of the largest of `bytes`, once each is xored with `flip`.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) fn first_largest(bytes: &[u8], flip: u8) -> usize {
    bytes.iter().enumerate().min_by_key(|&(_, byte)| !(byte ^ flip)).map_or(0, |(place, _)| place)
}

/// Blocks that cover `bytes`, each with its start. The last steps back to be whole.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
fn blocks(bytes: &[u8]) -> impl Iterator<Item = (usize, [u8; 16])> {
    let whole = bytes[..bytes.len() - 1].as_chunks().0.iter().enumerate().map(|(number, &block)| (16 * number, block));
    whole.chain(bytes.last_chunk().map(|&block| (bytes.len() - 16, block)))
}

/// The first place that `matches` marks. It gives `BITS` for each byte of a block. No branch depends on the data.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
fn first_match<const BITS: u32>(bytes: &[u8], matches: impl Fn([u8; 16]) -> u64) -> usize {
    blocks(bytes).fold(usize::MAX, |first, (start, block)| {
        let marks = matches(block);
        first.min(core::hint::select_unpredictable(
            marks == 0,
            usize::MAX,
            start + (marks.trailing_zeros() / BITS) as usize,
        ))
    })
}

/// Transposes a matrix of `ROWS` rows, whose elements have `WIDTH` bytes. `ROWS` is a power of two up to 16.
///
/// An element's index is its row's bits followed by its column's. Zipping the first half of the rows with the second is
/// a perfect shuffle, which rotates every index left by one bit. After one round for each bit of the row, the column's
/// bits come first.
#[inline(always)]
pub(super) fn transpose<const WIDTH: usize, const ROWS: usize>(mut rows: [[u8; 16]; ROWS]) -> [[u8; 16]; ROWS] {
    for _ in 0..ROWS.ilog2() {
        let before = rows;
        unroll8!(ROWS / 2, |row| {
            [rows[2 * row], rows[2 * row + 1]] = zip::<WIDTH>(before[row], before[row + ROWS / 2]);
        });
    }
    rows
}
