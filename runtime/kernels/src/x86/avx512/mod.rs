//! 512-bit registers, with dot products of bytes and masked stores.

mod lookup;
mod micro_kernels;

use core::arch::x86_64::*;

use bytemuck::cast;

use super::{ODD, Rescale, align_stack};
use crate::fast::layout::Layout;
use crate::fast::requantize::{Decoding, Encoding, GENERAL, Multipliers, RECTIFIED, SIGNED};
use crate::fast::simd::{LANES, LOOKUP, Simd, WIDE};
use crate::{Cpu, Isa};

/// Proof of the parts of AVX-512 that [`Isa::Avx512`] names.
#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

type Ints = __m512i;
type Floats = __m512;

/// The mask of the even lanes.
const EVEN_LANES: u16 = 0x5555;

/// The mask of the first `count` bytes of a register.
#[inline(always)]
fn first_bytes(count: usize) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

impl Avx512 {
    pub(crate) fn new(cpu: Cpu) -> Option<Self> {
        (cpu.isa() == Isa::Avx512).then_some(Self(()))
    }

    register_methods! {
        fn dot_i8(sums: Ints, values: Ints, weights: Ints) -> Ints = _mm512_dpbusd_epi32(sums, values, weights);
        fn dot_i16(sums: Ints, a: Ints, b: Ints) -> Ints = _mm512_dpwssd_epi32(sums, a, b);
    }

    /// Encodes up to four vectors. Packing works within each 128 bits, which undoes what interleaving did to a strip.
    /// Other lanes are put back `IN_ORDER`.
    #[inline(always)]
    fn pack<const V: usize, const IN_ORDER: bool>(self, values: [Ints; V], encoding: Encoding) -> __m512i {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let zero_point = _mm512_set1_epi16(encoding.zero_point_above_min());
            let [low, high] = each!(|pair| {
                let shorts = _mm512_packs_epi32(values[(2 * pair).min(V - 1)], values[(2 * pair + 1).min(V - 1)]);
                _mm512_adds_epi16(shorts, zero_point)
            });
            let bytes = _mm512_packus_epi16(low, if V > 2 { high } else { low });
            let bytes = _mm512_min_epu8(bytes, _mm512_set1_epi8(encoding.span() as i8));
            let bytes = _mm512_add_epi8(bytes, _mm512_set1_epi8(encoding.lowest_byte() as i8));
            if IN_ORDER {
                _mm512_permutexvar_epi32(cast([0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]), bytes)
            } else {
                bytes
            }
        }
    }

    /// Writes up to `V` times 16 bytes, as far as `output` has room.
    #[inline(always)]
    fn store_bytes<const V: usize>(self, bytes: __m512i, output: &mut [u8]) {
        let mask = first_bytes(output.len().min(V * LANES));
        let to = output.as_mut_ptr().cast();
        // SAFETY: `self` proves the instructions, and the mask admits only bytes of `output`.
        unsafe {
            match V {
                1 => _mm_mask_storeu_epi8(to, mask as u16, _mm512_castsi512_si128(bytes)),
                2 => _mm256_mask_storeu_epi8(to, mask as u32, _mm512_castsi512_si256(bytes)),
                _ => _mm512_mask_storeu_epi8(to, mask, bytes),
            }
        }
    }
}

impl Simd for Avx512 {
    const LAYOUT: Layout = Layout::of(Isa::Avx512);

    type Plain = Self;
    type Ints = Ints;
    type Floats = Floats;
    type Rescale = Rescale<__m512i>;

    #[inline(always)]
    fn plain(self) -> Self {
        self
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn with_avx512<R>(body: impl FnOnce() -> R) -> R {
            align_stack::<__m512i>();
            body()
        }
        // SAFETY: `self` proves these features.
        unsafe { with_avx512(body) }
    }

    register_methods! {
        fn ints(values: [i32; LANES]) -> Ints = cast(values);
        fn lanes(values: Ints) -> [i32; LANES] = cast(values);
        fn add(a: Ints, b: Ints) -> Ints = _mm512_add_epi32(a, b);
        fn sub(a: Ints, b: Ints) -> Ints = _mm512_sub_epi32(a, b);
        fn add_shorts(a: Ints, b: Ints) -> Ints = _mm512_add_epi16(a, b);
        fn sub_shorts(a: Ints, b: Ints) -> Ints = _mm512_sub_epi16(a, b);
        fn mul(a: Ints, b: Ints) -> Ints = _mm512_mullo_epi32(a, b);
        fn min(a: Ints, b: Ints) -> Ints = _mm512_min_epi32(a, b);
        fn max(a: Ints, b: Ints) -> Ints = _mm512_max_epi32(a, b);
        fn and(a: Ints, b: Ints) -> Ints = _mm512_and_si512(a, b);
        fn shift_right(values: Ints, bits: u32) -> Ints = _mm512_srav_epi32(values, _mm512_set1_epi32(bits as i32));
        fn any_below(values: Ints, limits: Ints) -> bool = _mm512_cmplt_epi32_mask(values, limits) != 0;
        fn dot_step(sums: Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Ints = _mm512_dpwssd_epi32(sums, cast(a), cast(b));

        fn floats(values: [f32; LANES]) -> Floats = cast(values);
        fn float_lanes(values: Floats) -> [f32; LANES] = cast(values);
        fn add_floats(a: Floats, b: Floats) -> Floats = _mm512_add_ps(a, b);
        fn sub_floats(a: Floats, b: Floats) -> Floats = _mm512_sub_ps(a, b);
        fn mul_floats(a: Floats, b: Floats) -> Floats = _mm512_mul_ps(a, b);
        fn div_floats(a: Floats, b: Floats) -> Floats = _mm512_div_ps(a, b);
        fn mul_add_floats(a: Floats, b: Floats, c: Floats) -> Floats = _mm512_fmadd_ps(a, b, c);
        fn clamp_floats(a: Floats, min: Floats, max: Floats) -> Floats = _mm512_min_ps(max, _mm512_max_ps(min, a));
        fn to_floats(values: Ints) -> Floats = _mm512_cvtepi32_ps(values);
        fn truncate(values: Floats) -> Ints = _mm512_cvttps_epi32(values);
    }

    #[inline(always)]
    fn decode(self, bytes: [u8; LANES], decoding: Decoding) -> Ints {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let values = _mm512_cvtepu8_epi32(_mm_xor_si128(cast(bytes), _mm_set1_epi8(decoding.flip as i8)));
            _mm512_sub_epi32(values, _mm512_set1_epi32(decoding.offset.into()))
        }
    }

    #[inline(always)]
    fn widen(self, bytes: [u8; WIDE], decoding: Decoding) -> [i16; WIDE] {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let values = _mm512_cvtepu8_epi16(_mm256_xor_si256(cast(bytes), _mm256_set1_epi8(decoding.flip as i8)));
            cast(_mm512_sub_epi16(values, _mm512_set1_epi16(decoding.offset.into())))
        }
    }

    #[inline(always)]
    fn encode(self, values: Ints, encoding: Encoding) -> [u8; LANES] {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let values = _mm512_max_epi32(values, _mm512_set1_epi32(encoding.min.into()));
            let values = _mm512_min_epi32(values, _mm512_set1_epi32(encoding.max.into()));
            cast(_mm_add_epi8(_mm512_cvtepi32_epi8(values), _mm_set1_epi8(encoding.zero_point as i8)))
        }
    }

    #[inline(always)]
    fn lookup(self, table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP] {
        if crate::cpu::has_vbmi() {
            // SAFETY: `self` proves AVX-512, and the rest was just checked.
            cast(unsafe { lookup::by_bytes(cast(*table), cast(bytes)) })
        } else {
            // SAFETY: `self` proves the instructions.
            cast(unsafe { lookup::by_words(cast(*table), cast(bytes)) })
        }
    }

    /// The constants are derived in [`requantize`](crate::fast::requantize).
    #[inline(always)]
    fn prepare<const MODE: u8>(self, multipliers: &Multipliers) -> Self::Rescale {
        let [mantissas, left_shifts, shifts] = cast(*multipliers);
        // SAFETY: `self` proves the instructions.
        unsafe {
            let one = _mm512_set1_epi32(1);
            let nudge = _mm512_set1_epi64(1 << (30 + u32::from(MODE == SIGNED)));
            let even = _mm512_sllv_epi64(nudge, _mm512_maskz_mov_epi32(EVEN_LANES, shifts));
            let odd = _mm512_sllv_epi64(nudge, _mm512_srli_epi64::<32>(shifts));
            let merged_nudges = [_mm512_add_epi64(nudge, even), _mm512_add_epi64(nudge, odd)];
            Rescale {
                mantissas: [mantissas, _mm512_shuffle_epi32::<ODD>(mantissas)],
                nudges: if MODE == GENERAL { [nudge; 2] } else { merged_nudges },
                left_shifts,
                limits: [
                    _mm512_srav_epi32(_mm512_set1_epi32(i32::MIN), left_shifts),
                    _mm512_srav_epi32(_mm512_set1_epi32(i32::MAX), left_shifts),
                ],
                right_shifts: if MODE == RECTIFIED { _mm512_sub_epi32(shifts, one) } else { shifts },
                halves: _mm512_srli_epi32::<1>(_mm512_sllv_epi32(one, shifts)),
            }
        }
    }

    #[inline(always)]
    fn rescale<const MODE: u8>(self, values: Ints, by: &Self::Rescale) -> Ints {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let values = match MODE {
                GENERAL => {
                    let clamped = _mm512_min_epi32(_mm512_max_epi32(values, by.limits[0]), by.limits[1]);
                    _mm512_sllv_epi32(clamped, by.left_shifts)
                }
                SIGNED => _mm512_add_epi32(values, values),
                _ => values,
            };
            let even = _mm512_add_epi64(_mm512_mul_epi32(values, by.mantissas[0]), by.nudges[0]);
            let odd_values = _mm512_shuffle_epi32::<ODD>(values);
            let odd = _mm512_add_epi64(_mm512_mul_epi32(odd_values, by.mantissas[1]), by.nudges[1]);
            if MODE != GENERAL {
                let high = _mm512_mask_shuffle_epi32::<ODD>(odd, EVEN_LANES, even);
                let high = if MODE == SIGNED { _mm512_add_epi32(high, _mm512_srai_epi32::<31>(values)) } else { high };
                return _mm512_srav_epi32(high, by.right_shifts);
            }
            // Bits 31 to 62 move to the lower half of an even lane's product, and to the upper half of an odd one's.
            let high = _mm512_mask_blend_epi32(!EVEN_LANES, _mm512_srli_epi64::<31>(even), _mm512_add_epi64(odd, odd));
            let magnitude = _mm512_srlv_epi32(_mm512_add_epi32(_mm512_abs_epi32(high), by.halves), by.right_shifts);
            let zero = _mm512_setzero_si512();
            _mm512_mask_sub_epi32(magnitude, _mm512_cmplt_epi32_mask(high, zero), zero, magnitude)
        }
    }

    #[inline(always)]
    fn store<const V: usize>(self, values: [Ints; V], encoding: Encoding, output: &mut [u8]) {
        let bytes =
            if V == 1 { cast([self.encode(values[0], encoding); 4]) } else { self.pack::<V, true>(values, encoding) };
        self.store_bytes::<V>(bytes, output);
    }

    #[inline(always)]
    fn store_floats(self, values: Floats, output: &mut [u8]) {
        match output.first_chunk_mut::<64>() {
            Some(whole) => *whole = cast(values),
            None => self.store_bytes::<4>(cast(values), output),
        }
    }
}
