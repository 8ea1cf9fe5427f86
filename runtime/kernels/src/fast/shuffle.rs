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
