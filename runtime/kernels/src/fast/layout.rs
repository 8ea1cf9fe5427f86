//! The shapes of each instruction set's micro-kernels, and the order in which they read weights. It is plain data, so
//! that a plan can be made for another CPU.

use super::simd::LANES;
use crate::Isa;

/// What a micro-kernel multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operands {
    I8,
    I16,
    F32,
}

/// How a GEMM micro-kernel advances along the depth, K.
#[derive(Clone, Copy)]
pub(crate) struct GemmStep {
    /// The bytes of a value, and of a weight.
    pub(crate) operand_bytes: usize,
    /// The products that one step adds to each accumulator. The depth is padded to a multiple of this.
    pub(crate) depth: usize,
    /// KR: how many neighbouring weights of one channel stay together in a panel, as one instruction takes them.
    pub(crate) kr: usize,
    /// The steps that are taken at each offset, where the values lie side by side for that long.
    pub(crate) unroll: usize,
}

impl GemmStep {
    /// The bytes that one step takes of each row.
    pub(crate) const fn bytes(self) -> usize {
        self.depth * self.operand_bytes
    }
}

/// The shapes of one instruction set's micro-kernels.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// None without instructions that multiply bytes exactly. 8-bit values are then widened.
    pub(crate) gemm_i8: Option<GemmStep>,
    /// Whether those instructions add four products in 32 bits. Otherwise they add two in 16 bits, which suits only a
    /// GEMM, and only without the lowest weight.
    pub(crate) has_dot_products: bool,
    /// Whether those instructions take signed values. Weights are always signed.
    pub(crate) signed_bytes: bool,
    pub(crate) gemm_i16: GemmStep,
    /// The rows and the columns of the full GEMM tile.
    pub(crate) mr: usize,
    pub(crate) nr: usize,
    /// The rows of the tile for a product of a row or two, or 0 if there is none. It has the full tile's columns.
    pub(crate) short_mr: usize,
    /// The rows of the narrower tiles, which take a layer's last channels.
    pub(crate) narrow_mr: usize,
    /// What the columns of those are a multiple of.
    pub(crate) nr_step: usize,
    /// The bytes of a register, which are also the channels of a depthwise strip.
    pub(crate) register_bytes: usize,
    /// The channels of a depthwise tile.
    pub(crate) depthwise_nr: usize,
    /// Whether a depthwise tile interleaves two 16-bit taps, as x86 does within each 128 bits.
    pub(crate) interleaves_taps: bool,
    /// The bytes of a strip that a 3 x 3 window slides down, for 8-bit values and for floats, or 0 if none does. The
    /// weights and two lines must fit the registers.
    pub(crate) sliding_bytes: usize,
    pub(crate) sliding_float_bytes: usize,
    /// Whether a store of part of a register costs no more than that of a whole one.
    pub(crate) has_masked_stores: bool,
    /// Whether each operation loads and stores whole vectors, so that using only one register of them saves nothing.
    pub(crate) has_vectors_in_memory: bool,
}

impl Layout {
    const GEMM_F32: GemmStep = GemmStep { operand_bytes: 4, depth: 1, kr: 1, unroll: 4 };

    /// In the order of [`Isa::ALL`].
    pub(crate) const ALL: &[Self; Isa::ALL.len()] = &{
        let mut all = [Self::of(Isa::Portable); _];
        let mut index = 0;
        while index < all.len() {
            all[index] = Self::of(Isa::ALL[index]);
            index += 1;
        }
        all
    };

    /// A tile's accumulators must fit the registers, with some to spare for one step's values and weights:
    ///
    /// | | Registers | Full tile | Its accumulators |
    /// | --- | --- | --- | --- |
    /// | SSE4.1 | 16 | 5 x 8 | 10 |
    /// | AVX2 | 16 | 5 x 16 | 10 |
    /// | AVX-512 | 32 | 5 x 64 | 20 |
    /// | 32-bit NEON | 12 that a function may overwrite | 4 x 8 | 8 |
    /// | NEON | 32 | 5 x 16 | 20 |
    /// | NEON with `smmla`, which takes rows in pairs | 32 | 4 x 16 | 16 |
    pub(crate) const fn of(isa: Isa) -> Self {
        let plain = Self {
            gemm_i8: None,
            has_dot_products: false,
            signed_bytes: false,
            gemm_i16: GemmStep { operand_bytes: 2, depth: 2, kr: 1, unroll: 1 },
            mr: 5,
            nr: LANES,
            short_mr: 1,
            narrow_mr: 8,
            nr_step: LANES / 2,
            register_bytes: 16,
            depthwise_nr: LANES,
            interleaves_taps: false,
            sliding_bytes: 0,
            sliding_float_bytes: 0,
            has_masked_stores: false,
            has_vectors_in_memory: false,
        };
        let x86 = Self { gemm_i16: GemmStep { kr: 2, unroll: 4, ..plain.gemm_i16 }, interleaves_taps: true, ..plain };
        let neon = Self { gemm_i16: GemmStep { depth: 4, unroll: 2, ..plain.gemm_i16 }, signed_bytes: true, ..plain };
        let aarch64 = Self { sliding_bytes: LANES / 2, sliding_float_bytes: 16, ..neon };
        let avx2 = Self { register_bytes: 32, sliding_float_bytes: 32, ..x86 };
        let dot = GemmStep { operand_bytes: 1, depth: 4, kr: 4, unroll: 4 };
        match isa {
            Isa::Portable => Self { mr: 4, short_mr: 0, narrow_mr: 4, ..plain },
            Isa::Sse41 => Self { nr: LANES / 2, short_mr: 0, sliding_float_bytes: 16, ..x86 },
            Isa::Avx2 => avx2,
            Isa::AvxVnni => Self { gemm_i8: Some(dot), has_dot_products: true, sliding_bytes: 32, ..avx2 },
            Isa::Avx512 => Self {
                gemm_i8: Some(dot),
                has_dot_products: true,
                nr: 4 * LANES,
                nr_step: LANES,
                register_bytes: 64,
                depthwise_nr: 2 * LANES,
                sliding_bytes: 64,
                sliding_float_bytes: 64,
                has_masked_stores: true,
                ..x86
            },
            Isa::Neon32 => Self {
                gemm_i16: GemmStep { unroll: 1, ..neon.gemm_i16 },
                mr: 4,
                nr: LANES / 2,
                short_mr: 0,
                narrow_mr: 4,
                has_vectors_in_memory: true,
                ..neon
            },
            Isa::Neon => Self { gemm_i8: Some(GemmStep { kr: 2, ..dot }), ..aarch64 },
            Isa::NeonDot => Self { gemm_i8: Some(dot), has_dot_products: true, ..aarch64 },
            Isa::NeonI8mm => Self {
                gemm_i8: Some(GemmStep { operand_bytes: 1, depth: 8, kr: 8, unroll: 2 }),
                has_dot_products: true,
                mr: 4,
                short_mr: 2,
                ..aarch64
            },
        }
    }

    /// The step of the GEMM that `operands` take. Bytes that have none of their own are widened.
    pub(crate) const fn step(&self, operands: Operands) -> GemmStep {
        match (operands, self.gemm_i8) {
            (Operands::I8, Some(step)) => step,
            (Operands::F32, _) => Self::GEMM_F32,
            _ => self.gemm_i16,
        }
    }

    /// Whether there is a GEMM tile of this shape.
    pub(crate) const fn has_tile(self, mr: usize, nr: usize) -> bool {
        if nr == self.nr {
            return mr == self.mr || mr == self.short_mr;
        }
        nr < self.nr && nr.is_multiple_of(self.nr_step) && mr == self.narrow_mr
    }

    /// The lane of a 16-bit depthwise tile's accumulators that `channel` is in.
    ///
    /// Of the eight channels in each 128 bits, x86's unpacking sends the first four to one register of accumulators and
    /// the last four to the next.
    pub(crate) const fn depthwise_lane(&self, channel: usize) -> usize {
        if !self.interleaves_taps {
            return channel;
        }
        let within = channel % (self.register_bytes / 2);
        let register = within / 4 % 2;
        channel - within + register * self.register_bytes / 4 + within / 8 * 4 + within % 4
    }

    /// The lane of a strip's accumulators that its byte `position` is in.
    ///
    /// Interleaving sends each four of the 16 bytes in 128 bits to another register, into those same 128 bits.
    pub(crate) const fn strip_lane(&self, position: usize) -> usize {
        let register = position % 16 / 4;
        register * (self.register_bytes / 4) + position / 16 * 4 + position % 4
    }
}
