//! GEMM micro-kernels for the Cortex-A53 and A55, which issue two instructions a cycle, in order.
//!
//! Their loads bring 64 bits a cycle, and a 128-bit load pairs with nothing. So each vector of weights is loaded in
//! halves, one of them through a general register, in cycles that would otherwise be half empty:
//!
//! | | Pairs with a 128-bit multiplication | Pairs otherwise |
//! | --- | --- | --- |
//! | A53 | `ldr x` | `ldr d` with `ins` |
//! | A55 | `ldr x`, `ldr d` and `ins` | |
//!
//! The rules are those of Arm's *Cortex-A55 Software Optimization Guide* and of ncnn's notes on dual issue. Each
//! instruction is a line of assembly that is not pure, so the compiler allots the registers and keeps the order.

use core::arch::aarch64::*;
use core::arch::asm;
use core::hint::select_unpredictable;

use super::gemm_i8::{add_neighbours, broadcast_pairs, multiply_pairs};
use super::neon::Ints;
use crate::fast::IS_TUNED;
use crate::fast::micro_kernel::{Accumulators, TileInputs};

/// The registers that the weights go round in.
const RING: usize = 4;
/// The multiplications that the load of one vector is spread over. `ins` must wait three cycles for `ldr d`.
const SLOTS_PER_LOAD: usize = 4;

/// A register of accumulators, with the instruction that adds products to it.
pub(super) trait Sums: Copy {
    /// Multiplies `weights` by the four bytes in lane 0 or 1 of `values`.
    ///
    /// # Safety
    /// The CPU must have the instruction.
    unsafe fn add_products(&mut self, weights: int8x16_t, values: int8x16_t, lane: usize);
}

impl Sums for int32x4_t {
    #[inline(always)]
    unsafe fn add_products(&mut self, weights: int8x16_t, values: int8x16_t, lane: usize) {
        // SAFETY: the condition is the caller's.
        *self =
            unsafe { if lane == 0 { sdot::<0>(*self, weights, values) } else { sdot::<1>(*self, weights, values) } };
    }
}

impl Sums for float32x4_t {
    #[inline(always)]
    unsafe fn add_products(&mut self, weights: int8x16_t, values: int8x16_t, lane: usize) {
        *self = if lane == 0 { fmla::<0>(*self, weights, values) } else { fmla::<1>(*self, weights, values) };
    }
}

/// Whether [`gemm`] takes a tile. A turn must use the ring evenly, and have multiplications to hide its loads behind.
pub(super) const fn suits(mr: usize, nr: usize, unroll: usize) -> bool {
    IS_TUNED && mr > SLOTS_PER_LOAD && (unroll * nr / 4).is_multiple_of(RING)
}

/// Whether [`gemm_smlal`] takes a tile.
pub(super) const fn suits_smlal(mr: usize, nr: usize) -> bool {
    IS_TUNED && mr >= 4 && nr == 16
}

/// The GEMM with `sdot` or `fmla`, for either of which a step is four bytes of a row and of each channel.
///
/// A *stage* is the steps that one 64-bit load has a row's values for. Each of its multiplications has a *slot* after it.
/// The early slots load weights, one vector ahead of their use, and the last `MR` load the next stage's values, each as
/// soon as the old ones are used up.
///
/// # Safety
/// The CPU must have the instruction of `T`, and the tile must [suit](suits). The rest is as for
/// [`GemmI8::gemm_i8`](crate::fast::micro_kernel::GemmI8::gemm_i8).
#[inline(always)]
pub(super) unsafe fn gemm<
    T: Sums,
    const IS_A53: bool,
    const MR: usize,
    const V: usize,
    const NR: usize,
    const UNROLL: usize,
>(
    accumulators: &mut Accumulators<[T; 4], MR, V>,
    inputs: TileInputs<MR>,
) {
    let TileInputs { windows, offsets, weights: first_weights, .. } = inputs;
    let stage_steps = UNROLL.min(2);
    let stage_loads = stage_steps * NR / 4;
    let first_value_slot = (stage_loads - 1) * MR;
    let insertion_slot = inlined!(|load: usize| match IS_A53 {
        true if load + 1 == stage_loads => first_value_slot,
        true => SLOTS_PER_LOAD * (load + 1),
        false => SLOTS_PER_LOAD * (load + 1) - 1,
    });

    // SAFETY: the caller vouches for the values and the weights of every turn. Where the last turn would load those of
    // a next one, it loads some of these again.
    unsafe {
        let mut turns = Turns::new(offsets);
        let mut values: [_; MR] = each!(|row| load_values::<UNROLL>(windows[row], turns.offset));
        let mut ring = [vld1q_s8(first_weights.cast()); RING];
        let mut weights = first_weights.add(16);
        let mut upper_half = 0;
        loop {
            let second_half = turns.offset + 8;
            let is_last = turns.advance();
            unroll4!(UNROLL, |step| unroll4!(NR / 4, |quarter| unroll8!(MR, |row| {
                let vector = step * NR / 4 + quarter;
                let slot = vector % stage_loads * MR + row;
                accumulators[row][0][quarter].add_products(ring[vector % RING], values[row], step % 2);

                let is_last_stage = step + stage_steps >= UNROLL;
                let load = slot / SLOTS_PER_LOAD;
                let target = inlined!(|load: usize| (load + 1) % RING);
                if load < stage_loads && slot.is_multiple_of(SLOTS_PER_LOAD) {
                    if is_last_stage && load + 1 == stage_loads {
                        weights = select_unpredictable(is_last, first_weights, weights);
                    }
                    ring[target(load)] = load_lower_half(&mut weights);
                }
                if slot >= first_value_slot {
                    let offset = if is_last_stage { turns.offset } else { second_half };
                    values[row] = load_values::<UNROLL>(windows[row], offset);
                }
                let latest = (slot.saturating_sub(SLOTS_PER_LOAD - 1) / SLOTS_PER_LOAD).min(stage_loads - 1);
                if slot == insertion_slot(latest) {
                    insert_upper_half(&mut ring[target(latest)], upper_half);
                }
                if load < stage_loads && slot % SLOTS_PER_LOAD == 1 {
                    upper_half = load_upper_half(weights);
                }
                // Four vectors are a cache line.
                if load < stage_loads && slot % (4 * SLOTS_PER_LOAD) == 2 {
                    prefetch_weights(weights);
                }
            })));
            if is_last {
                return;
            }
        }
    }
}

/// The A53's order for the GEMM without dot products, on tiles of 16 channels. Its next weights are loaded between the
/// last row's additions, where each `ins` shares its cycle with a load.
///
/// # Safety
/// The tile must [suit](suits_smlal). The rest is as for
/// [`GemmI8::gemm_i8`](crate::fast::micro_kernel::GemmI8::gemm_i8), with steps of four bytes.
#[inline(always)]
pub(super) unsafe fn gemm_smlal<const MR: usize, const V: usize, const UNROLL: usize>(
    accumulators: &mut Accumulators<Ints, MR, V>,
    inputs: TileInputs<MR>,
) {
    let TileInputs { windows, offsets, weights: first_weights, .. } = inputs;
    // SAFETY: the caller vouches for the values and the weights of every turn. Where the last turn would load those of
    // a next one, it loads some of these again.
    unsafe {
        let mut turns = Turns::new(offsets);
        let mut weights = first_weights;
        // The first pair of weights of the two halves of the channels, and then the second pair.
        let mut vectors: [_; 4] = each!(|at| vld1q_s8(weights.add(16 * at).cast()));
        let mut values = windows;
        unroll4!(2, |row| values[row % MR] = windows[row % MR].add(turns.offset));
        let mut pairs = broadcast_pairs(&mut values[0]);
        let mut upper_halves = [0; 4];
        loop {
            let offset = turns.offset;
            let is_last = turns.advance();
            unroll4!(UNROLL, |step| unroll8!(MR, |row| {
                let products: [_; 2] = each!(|half| multiply_pairs([vectors[half], vectors[2 + half]], pairs));
                let mut add = inlined!(|quarter: usize| {
                    add_neighbours(&mut accumulators[row][0][quarter], products[quarter / 2][quarter % 2])
                });
                if row + 1 < MR {
                    pairs = broadcast_pairs(&mut values[(row + 1) % MR]);
                    unroll4!(4, |quarter| {
                        add(quarter);
                        if row + 2 == MR {
                            upper_halves[quarter] = load_nth_upper_half(weights, quarter);
                        } else if row == 0 && quarter == 0 {
                            let is_end = is_last && step + 1 == UNROLL;
                            weights = select_unpredictable(is_end, first_weights, add_in_order(weights, 64));
                        } else if row == 0 && quarter == 2 {
                            prefetch_weights(weights);
                        } else if quarter == 3 && step == 0 {
                            values[(row + 2) % MR] = add_in_order(windows[(row + 2) % MR], offset);
                        } else if quarter == 1 && step + 1 == UNROLL && row + 3 == MR {
                            values[0] = add_in_order(windows[0], turns.offset);
                            values[1 % MR] = add_in_order(windows[1 % MR], turns.offset);
                        }
                    });
                } else {
                    vectors[0] = load_nth_lower_half::<0>(weights);
                    add(0);
                    vectors[1] = load_nth_lower_half::<1>(weights);
                    vectors[2] = load_nth_lower_half::<2>(weights);
                    insert_upper_half(&mut vectors[0], upper_halves[0]);
                    add(1);
                    vectors[3] = load_nth_lower_half::<3>(weights);
                    insert_upper_half(&mut vectors[1], upper_halves[1]);
                    asm!("ld1r {{v30.8h}}, [{0}], #2", inout(reg) values[0], out("v30") pairs[0], options(readonly, nostack, preserves_flags));
                    insert_upper_half(&mut vectors[2], upper_halves[2]);
                    add(2);
                    asm!("ld1r {{v31.8h}}, [{0}], #2", inout(reg) values[0], out("v31") pairs[1], options(readonly, nostack, preserves_flags));
                    insert_upper_half(&mut vectors[3], upper_halves[3]);
                    add(3);
                }
            }));
            if is_last {
                return;
            }
        }
    }
}

/// Goes through the offsets one turn ahead, and stays at the last.
struct Turns {
    place: *const u32,
    last: *const u32,
    /// What is at `place`.
    offset: usize,
}

impl Turns {
    #[inline(always)]
    fn new(offsets: &[u32]) -> Self {
        Self { place: offsets.as_ptr(), last: offsets.as_ptr_range().end.wrapping_sub(1), offset: offsets[0] as usize }
    }

    /// Moves on to the next offset, or says that this was the last.
    ///
    /// # Safety
    /// The offsets must still be borrowed.
    #[inline(always)]
    unsafe fn advance(&mut self) -> bool {
        let is_last = self.place == self.last;
        self.place = select_unpredictable(is_last, self.place, self.place.wrapping_add(1));
        // SAFETY: the place is one of the offsets.
        self.offset = unsafe { *self.place } as usize;
        is_last
    }
}

#[inline]
#[target_feature(enable = "dotprod")]
fn sdot<const LANE: usize>(mut sums: int32x4_t, weights: int8x16_t, values: int8x16_t) -> int32x4_t {
    // SAFETY: the function's feature is the instruction's, which touches only its registers.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[{3}]", inout(vreg) sums, in(vreg) weights, in(vreg) values, const LANE,
            options(nomem, nostack, preserves_flags),
        )
    };
    sums
}

#[inline(always)]
fn fmla<const LANE: usize>(mut sums: float32x4_t, weights: int8x16_t, values: int8x16_t) -> float32x4_t {
    // SAFETY: the functions that call this one have NEON, and it touches only its registers.
    unsafe {
        asm!(
            "fmla {0:v}.4s, {1:v}.4s, {2:v}.s[{3}]", inout(vreg) sums, in(vreg) weights, in(vreg) values, const LANE,
            options(nomem, nostack, preserves_flags),
        )
    };
    sums
}

/// `base + offset`, computed at this place in the order, where it shares a cycle.
#[inline(always)]
fn add_in_order(base: *const u8, offset: usize) -> *const u8 {
    let address: usize;
    // SAFETY: it touches only its registers.
    unsafe {
        asm!("add {0}, {1}, {2}", lateout(reg) address, in(reg) base.addr(), in(reg) offset, options(nomem, nostack, preserves_flags))
    };
    base.with_addr(address)
}

/// Loads the values of one stage: four bytes if a turn has one step, and otherwise eight.
///
/// # Safety
/// They must be readable.
#[inline(always)]
unsafe fn load_values<const UNROLL: usize>(window: *const u8, offset: usize) -> int8x16_t {
    let values: int8x16_t;
    // SAFETY: the condition is the caller's.
    unsafe {
        if UNROLL == 1 {
            asm!("ldr {0:s}, [{1}, {2}]", lateout(vreg) values, in(reg) window, in(reg) offset, options(readonly, nostack, preserves_flags));
        } else {
            asm!("ldr {0:d}, [{1}, {2}]", lateout(vreg) values, in(reg) window, in(reg) offset, options(readonly, nostack, preserves_flags));
        }
    }
    values
}

/// Loads the lower half of a vector, and moves past the whole.
///
/// # Safety
/// It must be readable.
#[inline(always)]
unsafe fn load_lower_half(from: &mut *const u8) -> int8x16_t {
    let vector;
    // SAFETY: the condition is the caller's.
    unsafe {
        asm!("ldr {0:d}, [{1}], #16", lateout(vreg) vector, inout(reg) *from, options(readonly, nostack, preserves_flags))
    };
    vector
}

/// Loads the upper half of the vector that ends at `end`.
///
/// # Safety
/// It must be readable.
#[inline(always)]
unsafe fn load_upper_half(end: *const u8) -> u64 {
    // SAFETY: the condition is the caller's.
    unsafe { load_word::<-8>(end) }
}

/// # Safety
/// Vector `N` must be readable.
#[inline(always)]
unsafe fn load_nth_lower_half<const N: usize>(vectors: *const u8) -> int8x16_t {
    let vector;
    // SAFETY: the condition is the caller's.
    unsafe {
        asm!("ldr {0:d}, [{1}, #{2}]", lateout(vreg) vector, in(reg) vectors, const 16 * N, options(readonly, nostack, preserves_flags))
    };
    vector
}

/// # Safety
/// Vector `number`, which is below 4, must be readable.
#[inline(always)]
unsafe fn load_nth_upper_half(vectors: *const u8, number: usize) -> u64 {
    // SAFETY: the condition is the caller's.
    unsafe {
        match number {
            0 => load_word::<8>(vectors),
            1 => load_word::<24>(vectors),
            2 => load_word::<40>(vectors),
            _ => load_word::<56>(vectors),
        }
    }
}

/// # Safety
/// Eight bytes must be readable at `OFFSET` from `base`.
#[inline(always)]
unsafe fn load_word<const OFFSET: isize>(base: *const u8) -> u64 {
    let word;
    // SAFETY: the condition is the caller's.
    unsafe {
        asm!("ldur {0}, [{1}, #{2}]", lateout(reg) word, in(reg) base, const OFFSET, options(readonly, nostack, preserves_flags))
    };
    word
}

#[inline(always)]
fn insert_upper_half(vector: &mut int8x16_t, half: u64) {
    // SAFETY: the functions that call this one have NEON, and it touches only its registers.
    unsafe { asm!("ins {0:v}.d[1], {1}", inout(vreg) *vector, in(reg) half, options(nomem, nostack, preserves_flags)) };
}

/// A load that misses stalls these cores at once. Six lines ahead is over 100 cycles of work, which covers a hit in the
/// second-level cache.
#[inline(always)]
fn prefetch_weights(weights: *const u8) {
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe { asm!("prfm pldl1keep, [{0}, #384]", in(reg) weights, options(readonly, nostack, preserves_flags)) };
}
