//! The inner loops with Arm's DSP instructions; `plain` says what they compute. `sxtb16` parts a word of four bytes into two
//! pairs of halves, and `smlad` adds the two products of such pairs.
//!
//! The loops use up to 14 registers. The compiler keeps r6 and r7 for itself, so those are saved around them. Words of values and
//! weights are loaded at any alignment, which these CPUs allow unless firmware turns on the trap for it.

use core::arch::asm;

use super::{Taps, Widened};

/// Both halves hold what takes the zero point off.
#[inline(always)]
fn offsets(zero_point: i32) -> u32 {
    u32::from(zero_point.wrapping_neg() as u16) * 0x1_0001
}

#[inline(always)]
pub(super) fn widen(values: [i8; 4], zero_point: i32) -> Widened {
    let (even, odd);
    // SAFETY: it works on registers alone, and the target has these instructions.
    unsafe {
        asm!(
            "sxtab16 {even}, {offsets}, {word}",
            "sxtab16 {odd}, {offsets}, {word}, ror #8",
            even = out(reg) even, odd = lateout(reg) odd,
            offsets = in(reg) offsets(zero_point), word = in(reg) bytemuck::cast::<_, u32>(values),
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    [even, odd]
}

#[inline(always)]
pub(super) fn two_by_two(sums: [i32; 4], columns: &[[Widened; 2]], filters: &[i8], stride: usize) -> [i32; 4] {
    let ([mut a, mut b, mut c, mut d], second) = (sums, &filters[stride..]);
    assert!(!columns.is_empty() && 4 * columns.len() <= second.len());
    // SAFETY: it reads each of the aligned columns, and a word for each from both filters, which are long enough.
    unsafe {
        asm!(
            "push {{r6, r7}}",
            // The loop takes two columns a turn. An odd count enters it halfway.
            "lsrs r3, r3, #1",
            "adc r3, r3, #0",
            "bcs 3f",
            "2:",
            ".irp half, 0, 1",
            ".if \\half", "3:", ".endif",
            "ldm r0!, {{r4, r5, r6, r7}}",
            "ldr lr, [r1], #4",
            "sxtb16 r12, lr",
            "sxtb16 lr, lr, ror #8",
            "smlad r8, r4, r12, r8",
            "smlad r10, r6, r12, r10",
            "smlad r8, r5, lr, r8",
            "smlad r10, r7, lr, r10",
            "ldr lr, [r2], #4",
            "sxtb16 r12, lr",
            "sxtb16 lr, lr, ror #8",
            "smlad r9, r4, r12, r9",
            "smlad r11, r6, r12, r11",
            "smlad r9, r5, lr, r9",
            "smlad r11, r7, lr, r11",
            ".endr",
            "subs r3, r3, #1",
            "bne 2b",
            "pop {{r6, r7}}",
            inout("r0") columns.as_ptr() => _, inout("r1") filters.as_ptr() => _, inout("r2") second.as_ptr() => _,
            inout("r3") columns.len() => _, out("r4") _, out("r5") _, out("r12") _, out("lr") _,
            inout("r8") a, inout("r9") b, inout("r10") c, inout("r11") d,
            options(pure, readonly),
        );
    }
    [a, b, c, d]
}

#[inline(always)]
pub(super) fn one_by_four(
    sums: [i32; 4],
    groups: &[[i8; 4]],
    zero_point: i32,
    weights: &[i8],
    stride: usize,
) -> [i32; 4] {
    let [mut a, mut b, mut c, mut d] = sums;
    if groups.is_empty() {
        return sums;
    }
    assert!(4 * groups.len() <= weights[stride..][stride..][stride..].len());
    // SAFETY: it reads each group, and a word for each from four rows, of which the last is long enough.
    unsafe {
        asm!(
            "push {{r6, r7}}",
            "add r5, r2, r2, lsl #1",
            "2:",
            "ldr r7, [r0], #4",
            "sxtab16 r6, r4, r7",
            "sxtab16 r7, r4, r7, ror #8",
            ".irp sum, r11, r10, r9, r8",
            ".ifc \\sum, r11", "ldr lr, [r1, r5]", ".endif",
            ".ifc \\sum, r10", "ldr lr, [r1, r2, lsl #1]", ".endif",
            ".ifc \\sum, r9", "ldr lr, [r1, r2]", ".endif",
            ".ifc \\sum, r8", "ldr lr, [r1], #4", ".endif",
            "sxtb16 r12, lr",
            "sxtb16 lr, lr, ror #8",
            "smlad \\sum, r6, r12, \\sum",
            "smlad \\sum, r7, lr, \\sum",
            ".endr",
            "subs r3, r3, #1",
            "bne 2b",
            "pop {{r6, r7}}",
            inout("r0") groups.as_ptr() => _, inout("r1") weights.as_ptr() => _, in("r2") stride,
            inout("r3") groups.len() => _, in("r4") offsets(zero_point), out("r5") _, out("r12") _, out("lr") _,
            inout("r8") a, inout("r9") b, inout("r10") c, inout("r11") d,
            options(pure, readonly),
        );
    }
    [a, b, c, d]
}

#[inline(always)]
pub(super) fn four_channels<const VALUES: usize>(
    sums: [i32; 4],
    taps: &Taps,
    input: &[i8],
    zero_point: i32,
    weights: &[i8],
) -> [i32; 4] {
    let [mut a, mut b, mut c, mut d] = sums;
    if taps.offsets.is_empty() {
        return sums;
    }
    taps.check(input.len(), VALUES, weights.len());
    // SAFETY: it reads the aligned offsets, and at each `VALUES` values and four weights, which the check has found there.
    unsafe {
        asm!(
            "push {{r6, r7}}",
            "2:",
            "ldm r0!, {{r5, r6}}",
            "ldr r6, [r2, r6]",
            "sxtb16 r7, r6",
            "sxtb16 r6, r6, ror #8",
            ".if {values} == 4",
            "ldr r5, [r1, r5]",
            "sxtab16 r12, r4, r5",
            "sxtab16 r5, r4, r5, ror #8",
            "smlabb r8, r12, r7, r8",
            "smlabb r9, r5, r6, r9",
            "smlatt r10, r12, r7, r10",
            "smlatt r11, r5, r6, r11",
            ".else",
            "ldrsb r5, [r1, r5]",
            "add r5, r5, r4",
            "smlabb r8, r5, r7, r8",
            "smlabb r9, r5, r6, r9",
            "smlabt r10, r5, r7, r10",
            "smlabt r11, r5, r6, r11",
            ".endif",
            "subs r3, r3, #1",
            "bne 2b",
            "pop {{r6, r7}}",
            values = const if VALUES == 4 { 4 } else { 1 },
            inout("r0") taps.offsets.as_ptr() => _, in("r1") input.as_ptr(), in("r2") weights.as_ptr(),
            inout("r3") taps.offsets.len() => _, in("r4") offsets(zero_point), out("r5") _, out("r12") _,
            inout("r8") a, inout("r9") b, inout("r10") c, inout("r11") d,
            options(pure, readonly),
        );
    }
    [a, b, c, d]
}
