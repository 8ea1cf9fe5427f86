//! Looks up 64 bytes in a table of 256, which fills four registers. A permutation reads two of those, and a byte's top
//! bit chooses between two permutations.

use core::arch::asm;
use core::arch::x86_64::*;

/// The instruction is in assembly, so that the code around it need not be compiled for VBMI.
///
/// # Safety
/// The CPU must also have VBMI.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
pub(super) unsafe fn by_bytes([mut low, b, mut high, d]: [__m512i; 4], bytes: __m512i) -> __m512i {
    // SAFETY: the caller vouches for the instruction, which touches only its registers. It is not marked as pure, so
    // that it cannot be moved ahead of the caller's check.
    unsafe {
        asm!(
            "vpermt2b {low}, {bytes}, {b}",
            "vpermt2b {high}, {bytes}, {d}",
            low = inout(zmm_reg) low, high = inout(zmm_reg) high, bytes = in(zmm_reg) bytes, b = in(zmm_reg) b,
            d = in(zmm_reg) d, options(nomem, nostack, preserves_flags),
        )
    };
    _mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), low, high)
}

/// Takes the table as 128 words. A byte's upper seven bits choose a word, and its lowest a half of that.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
pub(super) fn by_words([a, b, c, d]: [__m512i; 4], bytes: __m512i) -> __m512i {
    /// The mask of the odd bytes.
    const ODD_BYTES: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    // It looks up the high byte of each word, and leaves the entry in the low one.
    let look_up_high = |words: __m512i| {
        let indices = _mm512_srli_epi16::<9>(words);
        let low = _mm512_permutex2var_epi16(a, indices, b);
        let high = _mm512_permutex2var_epi16(c, indices, d);
        let pairs = _mm512_mask_blend_epi16(_mm512_movepi16_mask(words), low, high);
        _mm512_mask_srli_epi16::<8>(pairs, _mm512_test_epi16_mask(words, _mm512_set1_epi16(1 << 8)), pairs)
    };
    let even = look_up_high(_mm512_slli_epi16::<8>(bytes));
    let odd = look_up_high(bytes);
    _mm512_mask_blend_epi8(ODD_BYTES, even, _mm512_slli_epi16::<8>(odd))
}

/// CPUs that have VBMI never take this way.
#[cfg(test)]
#[test]
fn words_give_every_entry_at_even_and_odd_places() {
    if crate::Cpu::with(crate::Isa::Avx512).is_none() {
        return;
    }
    let table: [u8; 256] = core::array::from_fn(|index| (index * 167 + 13) as u8);
    for start in 0..=255 {
        let bytes: [u8; 64] = core::array::from_fn(|place| (start + 37 * place) as u8);
        // SAFETY: the CPU has just been checked.
        let found: [u8; 64] = bytemuck::cast(unsafe { by_words(bytemuck::cast(table), bytemuck::cast(bytes)) });
        assert_eq!(found, bytes.map(|byte| table[usize::from(byte)]));
    }
}
