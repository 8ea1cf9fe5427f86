//! The shapes of each instruction set's tiles, and the order in which they read weights. It is plain data, so that a plan
//! can be sized for another CPU.

use super::simd::LANES;
use crate::Isa;

/// What a tile multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operands {
    Bytes,
    Shorts,
    Floats,
}

/// How a matrix tile advances through one kind of operands.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    /// The bytes of a value, and of a weight.
    pub(crate) size: usize,
    /// The products that a step adds to each sum.
    pub(crate) depth: usize,
    /// How many neighbouring weights of one channel stay together in a panel.
    pub(crate) together: usize,
    /// The steps that are taken at once, where the values lie side by side for that long.
    pub(crate) burst: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// None without instructions that multiply bytes exactly. 8-bit values are then widened.
    pub(crate) bytes: Option<Step>,
    /// Whether those add four products in 32 bits. Otherwise they add two in 16, which suits only matrices, and only
    /// without the lowest weight.
    pub(crate) has_dots: bool,
    /// Whether those instructions take signed values. Weights are always signed.
    pub(crate) signed_bytes: bool,
    pub(crate) shorts: Step,
    /// The most channels of a matrix tile.
    pub(crate) width: usize,
    /// The channels that a last, narrower matrix tile is a multiple of.
    pub(crate) unit: usize,
    /// The pixels of the widest tile, and of the narrower ones.
    pub(crate) pixels: [usize; 2],
    /// The bytes of a register, which is the length of a depthwise strip.
    pub(crate) register: usize,
    /// The channels of a depthwise tile.
    pub(crate) depthwise_width: usize,
    /// Whether a depthwise tile interleaves two 16-bit taps, as x86 does within each 128 bits.
    pub(crate) interleaves_taps: bool,
}

impl Layout {
    pub(crate) const FLOATS: Step = Step { size: 4, depth: 1, together: 1, burst: 4 };

    /// In the order of [`Isa::ALL`].
    pub(crate) const ALL: &[Self; Isa::ALL.len()] = &{
        let (mut all, mut index) = ([Self::of(Isa::Portable); _], 0);
        while index < all.len() {
            all[index] = Self::of(Isa::ALL[index]);
            index += 1;
        }
        all
    };

    pub(crate) const fn of(isa: Isa) -> Self {
        let plain = Self {
            bytes: None,
            has_dots: false,
            signed_bytes: false,
            shorts: Step { size: 2, depth: 2, together: 1, burst: 1 },
            width: LANES,
            unit: LANES / 2,
            pixels: [5, 8],
            register: 16,
            depthwise_width: LANES,
            interleaves_taps: false,
        };
        let quads = Some(Step { size: 1, depth: 4, together: 4, burst: 4 });
        let x86 = Self { shorts: Step { together: 2, burst: 4, ..plain.shorts }, interleaves_taps: true, ..plain };
        let neon = Self { shorts: Step { depth: 4, burst: 2, ..plain.shorts }, signed_bytes: true, ..plain };
        match isa {
            Isa::Portable => Self { pixels: [4, 4], ..plain },
            Isa::Sse41 => Self { width: LANES / 2, ..x86 },
            Isa::Avx2 => Self { register: 32, ..x86 },
            Isa::AvxVnni => Self { bytes: quads, has_dots: true, register: 32, ..x86 },
            Isa::Avx512 => Self {
                bytes: quads,
                has_dots: true,
                width: 4 * LANES,
                unit: LANES,
                register: 64,
                depthwise_width: 2 * LANES,
                ..x86
            },
            Isa::Neon32 => Self { shorts: Step { burst: 1, ..neon.shorts }, width: LANES / 2, pixels: [4, 4], ..neon },
            Isa::Neon => Self { bytes: Some(Step { size: 1, depth: 4, together: 2, burst: 4 }), ..neon },
            Isa::NeonDot => Self { bytes: quads, has_dots: true, ..neon },
            Isa::NeonI8mm => Self {
                bytes: Some(Step { size: 1, depth: 8, together: 8, burst: 2 }),
                has_dots: true,
                pixels: [4, 8],
                ..neon
            },
        }
    }

    pub(crate) const fn step(&self, operands: Operands) -> Step {
        match (operands, self.bytes) {
            (Operands::Bytes, Some(step)) => step,
            (Operands::Floats, _) => Self::FLOATS,
            _ => self.shorts,
        }
    }

    /// Whether the products of 16-bit values gain nothing from dot products. On x86, VNNI has those too.
    pub(crate) const fn has_plain_shorts(self) -> bool {
        self.shorts.together == 1
    }

    /// Whether there is a matrix tile of this shape.
    pub(crate) const fn has_tile(self, pixels: usize, width: usize) -> bool {
        width <= self.width && width.is_multiple_of(self.unit) && pixels == self.pixels[(width < self.width) as usize]
    }

    /// The lane of a 16-bit depthwise tile's sums that `channel` is in.
    pub(crate) const fn depthwise_lane(&self, channel: usize) -> usize {
        let within = channel % (self.register / 2);
        if self.interleaves_taps {
            channel - within + within / 4 % 2 * self.register / 4 + within / 8 * 4 + within % 4
        } else {
            channel
        }
    }

    /// The lane of a strip's sums that its byte `position` is in. Interleaving works within each 128 bits.
    pub(crate) const fn strip_lane(&self, position: usize) -> usize {
        position % 16 / 4 * (self.register / 4) + position / 16 * 4 + position % 4
    }
}
