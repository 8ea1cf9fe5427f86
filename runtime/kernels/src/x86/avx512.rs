//! 512-bit registers, with dot products of bytes and masked stores.

use core::arch::x86_64::*;

use bytemuck::cast;

use super::{ODD, Rescale, align_stack, products_method};
use crate::fast::layout::Layout;
use crate::fast::simd::{
    DEPTHWISE_PIXELS, Decoding, Encoding, Factors, GENERAL, LANES, LOOKUP, Multipliers, RECTIFIED, SIGNED, Simd, Sums,
    WIDE,
};
use crate::{Cpu, Isa};

#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(crate) fn new(cpu: Cpu) -> Option<Self> {
        (cpu.isa() == Isa::Avx512).then_some(Self(()))
    }

    register_methods! { self;
        fn add_pair_products(sums: __m512i, a: __m512i, b: __m512i) -> __m512i { _mm512_dpwssd_epi32(sums, a, b) }
    }

    /// A core broadcasts one value a cycle but multiplies two registers. So a tile of one register takes two steps with
    /// each broadcast, in neighbouring lanes, and adds those up at the end.
    ///
    /// # Safety
    /// As for [`Simd::short_products`].
    #[inline(always)]
    unsafe fn narrow_products<const P: usize, const V: usize, const STEPS: usize>(
        self,
        sums: &mut Sums<__m512i, P, V>,
        factors: Factors<P>,
        multiply_add: impl Fn(__m512i, __m512i, __m512i) -> __m512i,
    ) {
        let mut halves = [[self.splat(0); 2]; P];
        // SAFETY: `self` proves the instructions, and the caller vouches for four bytes of each pixel and of each channel
        // in each step.
        unsafe {
            factors.for_each(
                64 * STEPS,
                #[inline(always)]
                |values, weights| {
                    unrolled!(pair < STEPS / 2 => {
                let [first, second] = weights.cast::<[__m512i; 2]>().add(pair).read_unaligned();
                let weights = [_mm512_unpacklo_epi32(first, second), _mm512_unpackhi_epi32(first, second)];
                unrolled!(pixel < P => {
                    let values = _mm512_set1_epi64(values[pixel].cast::<i64>().add(pair).read_unaligned());
                    halves[pixel] = each!(|half| multiply_add(halves[pixel][half], values, weights[half]))
                })
            }; 0 1)
                },
            );
            unrolled!(pixel < P => {
                let [low, high] = cast(halves[pixel]);
                let [even, odd] = cast([_mm512_shuffle_ps::<0x88>(low, high), _mm512_shuffle_ps::<0xdd>(low, high)]);
                sums[pixel][0] = self.add(sums[pixel][0], self.add(even, odd))
            });
        }
    }

    /// Encodes up to four vectors. Unless it puts them `IN_ORDER`, packing undoes what interleaving did.
    #[inline(always)]
    fn pack<const V: usize, const IN_ORDER: bool>(self, values: [__m512i; V], encoding: Encoding) -> __m512i {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let zero_point = _mm512_set1_epi16(encoding.zero_point_above_min());
            let [low, high] = each!(|pair| {
                _mm512_adds_epi16(
                    _mm512_packs_epi32(values[(2 * pair).min(V - 1)], values[(2 * pair + 1).min(V - 1)]),
                    zero_point,
                )
            },);
            // Counted from the smallest result, the unsigned saturation is the lower clamp.
            let bytes = _mm512_min_epu8(
                _mm512_packus_epi16(low, if V > 2 { high } else { low }),
                _mm512_set1_epi8(encoding.span() as i8),
            );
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
        let (mask, to) = (first_bytes(output.len().min(V * LANES)), output.as_mut_ptr().cast());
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

/// The mask of the first `count` bytes of a register.
#[inline(always)]
fn first_bytes(count: usize) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

impl Simd for Avx512 {
    const LAYOUT: Layout = Layout::of(Isa::Avx512);

    type Plain = Self;
    type Ints = __m512i;
    type Floats = __m512;
    type Rescale = Rescale<__m512i>;

    #[inline(always)]
    fn plain(self) -> Self {
        self
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vnni")]
        fn with_avx512<R>(body: impl FnOnce() -> R) -> R {
            align_stack::<__m512i>();
            body()
        }
        // SAFETY: `self` proves these features.
        unsafe { with_avx512(body) }
    }

    register_methods! { self;
        fn ints(values: [i32; LANES]) -> __m512i { cast(values) }
        fn lanes(values: __m512i) -> [i32; LANES] { cast(values) }
        fn add(a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi32(a, b) }
        fn mul(a: __m512i, b: __m512i) -> __m512i { _mm512_mullo_epi32(a, b) }
        fn min(a: __m512i, b: __m512i) -> __m512i { _mm512_min_epi32(a, b) }
        fn max(a: __m512i, b: __m512i) -> __m512i { _mm512_max_epi32(a, b) }
        fn and(a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
        fn shift_right(values: __m512i, bits: u32) -> __m512i {
            _mm512_srav_epi32(values, _mm512_set1_epi32(bits as i32))
        }
        fn any_below(values: __m512i, limits: __m512i) -> bool { _mm512_cmplt_epi32_mask(values, limits) != 0 }

        fn floats(values: [f32; LANES]) -> __m512 { cast(values) }
        fn float_lanes(values: __m512) -> [f32; LANES] { cast(values) }
        fn add_floats(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn mul_floats(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn div_floats(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
        fn mul_add_floats(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
        fn clamp_floats(values: __m512, min: __m512, max: __m512) -> __m512 {
            _mm512_min_ps(max, _mm512_max_ps(min, values))
        }
        fn to_floats(values: __m512i) -> __m512 { _mm512_cvtepi32_ps(values) }
        fn truncate(values: __m512) -> __m512i { _mm512_cvttps_epi32(values) }

        fn decode(bytes: [u8; LANES], decoding: Decoding) -> __m512i {
            let values = _mm512_cvtepu8_epi32(_mm_xor_si128(cast(bytes), _mm_set1_epi8(decoding.flip as i8)));
            _mm512_sub_epi32(values, _mm512_set1_epi32(decoding.offset.into()))
        }

        fn widen(bytes: [u8; WIDE], decoding: Decoding) -> [i16; WIDE] {
            let values = _mm512_cvtepu8_epi16(_mm256_xor_si256(cast(bytes), _mm256_set1_epi8(decoding.flip as i8)));
            cast(_mm512_sub_epi16(values, _mm512_set1_epi16(decoding.offset.into())))
        }

        fn encode(values: __m512i, encoding: Encoding) -> [u8; LANES] {
            let values = _mm512_max_epi32(values, _mm512_set1_epi32(encoding.min.into()));
            let values = _mm512_min_epi32(values, _mm512_set1_epi32(encoding.max.into()));
            cast(_mm_add_epi8(_mm512_cvtepi32_epi8(values), _mm_set1_epi8(encoding.zero_point as i8)))
        }

        fn lookup(table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP] {
            let ([a, b, c, d], bytes) = (cast(*table), cast(bytes));
            let (low, high) = (_mm512_permutex2var_epi8(a, bytes, b), _mm512_permutex2var_epi8(c, bytes, d));
            cast(_mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), low, high))
        }

        fn prepare<const MODE: u8>(multipliers: &Multipliers) -> Self::Rescale {
            let [mantissas, left_shifts, shifts] = cast(*multipliers);
            let (one, nudge) = (_mm512_set1_epi32(1), _mm512_set1_epi64(1 << (30 + u32::from(MODE == SIGNED))));
            let even = _mm512_sllv_epi64(nudge, _mm512_maskz_mov_epi32(0x5555, shifts));
            let odd = _mm512_sllv_epi64(nudge, _mm512_srli_epi64::<32>(shifts));
            Rescale {
                mantissas: [mantissas, _mm512_shuffle_epi32::<ODD>(mantissas)],
                nudges: if MODE == GENERAL { [nudge; 2] } else { [_mm512_add_epi64(nudge, even), _mm512_add_epi64(nudge, odd)] },
                left_shifts,
                right_shifts: if MODE == RECTIFIED { _mm512_sub_epi32(shifts, one) } else { shifts },
                halves: _mm512_srli_epi32::<1>(_mm512_sllv_epi32(one, shifts)),
            }
        }

        fn rescale<const MODE: u8>(values: __m512i, by: &Self::Rescale) -> __m512i {
            let values = match MODE {
                GENERAL => _mm512_sllv_epi32(values, by.left_shifts),
                SIGNED => _mm512_add_epi32(values, values),
                _ => values,
            };
            let even = _mm512_add_epi64(_mm512_mul_epi32(values, by.mantissas[0]), by.nudges[0]);
            let odd =
                _mm512_add_epi64(_mm512_mul_epi32(_mm512_shuffle_epi32::<ODD>(values), by.mantissas[1]), by.nudges[1]);
            if MODE != GENERAL {
                let high = _mm512_mask_shuffle_epi32::<ODD>(odd, 0x5555, even);
                let high = if MODE == SIGNED { _mm512_add_epi32(high, _mm512_srai_epi32::<31>(values)) } else { high };
                return _mm512_srav_epi32(high, by.right_shifts);
            }
            let high = _mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64::<31>(even), _mm512_add_epi64(odd, odd));
            let magnitude = _mm512_srlv_epi32(_mm512_add_epi32(_mm512_abs_epi32(high), by.halves), by.right_shifts);
            let zero = _mm512_setzero_si512();
            _mm512_mask_sub_epi32(magnitude, _mm512_cmplt_epi32_mask(high, zero), zero, magnitude)
        }

        fn dot_step(sums: __m512i, a: [i16; WIDE], b: [i16; WIDE]) -> __m512i {
            self.add_pair_products(sums, cast(a), cast(b))
        }
        fn dot_bytes(sums: __m512i, values: __m512i, weights: __m512i) -> __m512i {
            _mm512_dpbusd_epi32(sums, values, weights)
        }

        fn interleave<const V: usize>(taps: [[[u8; LANES]; V]; 4]) -> [__m512i; V] {
            let [a, b, c, d] = [cast(taps[0]), cast(taps[1]), cast(taps[2]), cast(taps[3])];
            let low = [_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)];
            let high = [_mm512_unpacklo_epi8(c, d), _mm512_unpackhi_epi8(c, d)];
            each!(|quarter| match quarter % 2 {
                0 => _mm512_unpacklo_epi16(low[quarter / 2], high[quarter / 2]),
                _ => _mm512_unpackhi_epi16(low[quarter / 2], high[quarter / 2]),
            })
        }

        fn order_depthwise<const VECTORS: usize>(sums: [__m512i; VECTORS]) -> [__m512i; VECTORS] {
            let orders: [__m512i; 2] = cast([0i64, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15]);
            each!(|half| _mm512_permutex2var_epi64(sums[0], orders[half], sums[VECTORS - 1]))
        }
    }

    #[inline(always)]
    fn store<const V: usize>(self, values: [__m512i; V], encoding: Encoding, output: &mut [u8]) {
        self.store_bytes::<V>(
            if V == 1 { cast([self.encode(values[0], encoding); 4]) } else { self.pack::<V, true>(values, encoding) },
            output,
        );
    }

    #[inline(always)]
    fn store_strip<const V: usize>(self, values: [__m512i; V], encoding: Encoding, output: &mut [u8]) {
        self.store_bytes::<V>(self.pack::<V, false>(values, encoding), output);
    }

    #[inline(always)]
    fn store_floats(self, values: __m512, output: &mut [u8]) {
        match output.first_chunk_mut::<64>() {
            Some(whole) => *whole = cast(values),
            None => self.store_bytes::<4>(cast(values), output),
        }
    }

    #[inline(always)]
    fn sum_bytes(self, values: &[u8], count: usize) -> i32 {
        let bytes = &values[..count];
        // SAFETY: `self` proves the instructions, and the masks admit only `bytes`.
        unsafe {
            if count <= 16 {
                let sums = _mm_sad_epu8(
                    _mm_maskz_loadu_epi8(first_bytes(count) as u16, bytes.as_ptr().cast()),
                    _mm_setzero_si128(),
                );
                return _mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums)));
            }
            let ((blocks, rest), zero) = (bytes.as_chunks::<64>(), _mm512_setzero_si512());
            let mut sums =
                _mm512_sad_epu8(_mm512_maskz_loadu_epi8(first_bytes(rest.len()), rest.as_ptr().cast()), zero);
            for block in blocks {
                sums = _mm512_add_epi64(sums, _mm512_sad_epu8(cast(*block), zero));
            }
            _mm512_reduce_add_epi64(sums) as i32
        }
    }

    products_method!(byte_products, dot_bytes, __m512i, 1, narrow_products);
    products_method!(short_products, add_pair_products, __m512i, 1, narrow_products);

    #[inline(always)]
    unsafe fn depthwise_products<const V: usize>(
        self,
        sums: &mut Sums<Self::Ints, DEPTHWISE_PIXELS, V>,
        factors: Factors<DEPTHWISE_PIXELS>,
    ) {
        // SAFETY: `self` proves the instructions, and the caller vouches for a register of each tap and of its weights.
        factors.for_each_pair(128, #[inline(always)] |pixel, taps, weights| unsafe {
            let (first, second) = (_mm512_loadu_si512(taps[0].cast()), _mm512_loadu_si512(taps[1].cast()));
            let pairs = [_mm512_unpacklo_epi16(first, second), _mm512_unpackhi_epi16(first, second)];
            unrolled!(half < V => {
                sums[pixel][half] =
                    self.add_pair_products(sums[pixel][half], pairs[half], _mm512_loadu_si512(weights.add(64 * half).cast()))
            }; 0 1);
        });
    }
}
