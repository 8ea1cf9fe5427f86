//! The inner loops with Arm's DSP instructions; `plain` says what they compute. `sxtb16` parts a word of four bytes
//! into two pairs of halves, and `smlad` adds the two products of such pairs.
//!
//! The loops use up to 14 registers. The compiler keeps r6 for itself, and r7 or r11 as its frame pointer, so those are
//! saved around them. Words of values and weights are loaded at any alignment, which these CPUs allow unless firmware
//! turns on the trap for it.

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

/// Runs are short, and the library's copy takes long to start.
#[inline(always)]
pub(super) fn copy(from: &[i8], to: &mut [i8]) {
    assert!(from.len() == to.len());
    // SAFETY: it moves whole words and then single bytes, as many as both slices have.
    unsafe {
        asm!(
            "b 3f",
            "2: ldr {word}, [{from}], #4",
            "str {word}, [{to}], #4",
            "3: subs {length}, {length}, #4",
            "bhs 2b",
            "adds {length}, {length}, #4",
            "beq 5f",
            "4: ldrb {word}, [{from}], #1",
            "strb {word}, [{to}], #1",
            "subs {length}, {length}, #1",
            "bne 4b",
            "5:",
            from = inout(reg) from.as_ptr() => _, to = inout(reg) to.as_mut_ptr() => _,
            length = inout(reg) to.len() => _, word = out(reg) _,
            options(nostack),
        );
    }
}

macro_rules! zero_sums {
    () => {
        "mov r8, #0; mov r9, #0; mov r10, #0; mov r11, #0"
    };
}

/// Adds the products of the weights in lr with the four values in each pair of registers.
macro_rules! multiply {
    ($($sum:ident += $even:ident $odd:ident),*) => {
        concat!(
            "sxtb16 r12, lr; sxtb16 lr, lr, ror #8;",
            $(stringify!(smlad $sum, $even, r12, $sum; smlad $sum, $odd, lr, $sum;),)*
        )
    };
}

/// One column from r0, and a word from each of the filters at r1 and r2.
macro_rules! one_column {
    () => {
        concat!(
            "ldm r0!, {{r4, r5, r6, r7}};",
            "ldr lr, [r1], #4;", multiply!(r8 += r4 r5, r9 += r6 r7),
            "ldr lr, [r2], #4;", multiply!(r10 += r4 r5, r11 += r6 r7),
        )
    };
}

#[inline(never)]
pub(super) fn two_by_two(columns: &[[Widened; 2]], filters: &[i8], depth: usize, sums: &mut [[[i32; 2]; 2]]) {
    assert!(depth >= 4 && columns.len() == depth.div_ceil(4) && (1..=filters.len() / depth / 2).contains(&sums.len()));
    // SAFETY: for each of the aligned sums, it reads the aligned columns and the `depth` bytes of two filters, which
    // are there.
    unsafe {
        asm!(
            "push {{r0, r2, r4, r5, r6, r7, r11}}",
            "2: ldm sp, {{r0, r3}}",
            "add r2, r1, r3",
            zero_sums!(),
            // The loop takes two columns a turn. An odd count enters it halfway.
            "lsrs r3, r3, #3",
            "adc r3, r3, #0",
            "bcs 4f",
            "3:", one_column!(),
            "4:", one_column!(),
            "subs r3, r3, #1",
            "bne 3b",
            // Weights that fill no word are loaded with some of those before them.
            "ldr r3, [sp, #4]",
            "ands r3, r3, #3",
            "beq 5f",
            "sub r3, r3, #4",
            "add r1, r1, r3",
            "add r2, r2, r3",
            one_column!(),
            "5: ldrd r4, r5, [sp, #8]",
            "stm r4!, {{r8, r9, r10, r11}}",
            "str r4, [sp, #8]",
            "mov r1, r2",
            "cmp r4, r5",
            "bne 2b",
            "pop {{r0, r2, r4, r5, r6, r7, r11}}",
            in("r0") columns.as_ptr(), inout("r1") filters.as_ptr() => _, in("r2") depth, out("r3") _,
            inout("r4") sums.as_mut_ptr_range().start => _, in("r5") sums.as_ptr_range().end,
            out("r8") _, out("r9") _, out("r10") _, out("r12") _, out("lr") _,
        );
    }
}

/// One word of values from r0, and one from each of four rows.
macro_rules! one_group {
    () => {
        concat!(
            "ldr r7, [r0], #4; sxtab16 r6, r4, r7; sxtab16 r7, r4, r7, ror #8;",
            "ldr lr, [r1, r5];", multiply!(r11 += r6 r7),
            "ldr lr, [r1, r2, lsl #1];", multiply!(r10 += r6 r7),
            "ldr lr, [r1, r2];", multiply!(r9 += r6 r7),
            "ldr lr, [r1], #4;", multiply!(r8 += r6 r7),
        )
    };
}

#[inline(always)]
pub(super) fn one_by_four(groups: &[[i8; 4]], zero_point: i32, weights: &[i8], stride: usize) -> [i32; 4] {
    if groups.is_empty() {
        return [0; 4];
    }
    assert!(stride <= weights.len() / 3 && 4 * groups.len() <= weights.len() - 3 * stride);
    let (a, b, c, d);
    // SAFETY: it reads each group, and a word for each from four rows, of which the last is long enough.
    unsafe {
        asm!(
            "push {{r6, r7, r11}}",
            "add r5, r2, r2, lsl #1",
            zero_sums!(),
            "2:", one_group!(),
            "subs r3, r3, #1",
            "bne 2b",
            "mov r5, r11",
            "pop {{r6, r7, r11}}",
            inout("r0") groups.as_ptr() => _, inout("r1") weights.as_ptr() => _, in("r2") stride,
            inout("r3") groups.len() => _, in("r4") offsets(zero_point), out("r5") d, out("r12") _, out("lr") _,
            out("r8") a, out("r9") b, out("r10") c,
            options(pure, readonly),
        );
    }
    [a, b, c, d]
}

#[inline(never)]
pub(super) fn four_channels<const OWN: bool>(
    taps: &Taps,
    input: &[i8],
    zero_point: i32,
    weights: &[i8],
    sums: &mut [[i32; 4]],
) {
    taps.check(input, if OWN { 4 * sums.len() } else { 1 }, weights, 4 * sums.len());
    // SAFETY: it reads the aligned offsets, and at each the values and weights that the check has found there. It
    // writes the aligned sums.
    unsafe {
        asm!(
            "push {{r0, r3, r5, r6, r7, r11}}",
            "2: ldm sp, {{r0, r3}}",
            zero_sums!(),
            "3: ldm r0!, {{r5, r6}}",
            "ldr r6, [r2, r6]",
            "sxtb16 r7, r6",
            "sxtb16 r6, r6, ror #8",
            ".if {own}",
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
            "bne 3b",
            "stm lr!, {{r8, r9, r10, r11}}",
            "add r1, r1, #4 * {own}",
            "add r2, r2, #4",
            "ldr r5, [sp, #8]",
            "cmp lr, r5",
            "bne 2b",
            "pop {{r0, r3, r5, r6, r7, r11}}",
            own = const OWN as u32,
            in("r0") taps.offsets.as_ptr(), inout("r1") input.as_ptr() => _, inout("r2") weights.as_ptr() => _,
            in("r3") taps.offsets.len(), in("r4") offsets(zero_point), in("r5") sums.as_ptr_range().end,
            inout("lr") sums.as_mut_ptr() => _, out("r8") _, out("r9") _, out("r10") _, out("r12") _,
        );
    }
}
