//! Which instructions the kernels may use.

use core::fmt;
use core::str::FromStr;

/// An instruction set that kernels exist for. Naming one says nothing about this CPU; see [`Cpu`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Isa {
    /// Plain Rust, for any CPU.
    Portable,
    /// x86-64 with SSE4.1: Celerons and Atoms without AVX2.
    Sse41,
    /// x86-64 with AVX2 and FMA.
    Avx2,
    /// x86-64 with AVX2 and AVX-VNNI: Intel from Alder Lake on.
    AvxVnni,
    /// x86-64 with AVX-512 BW, DQ, VL and VNNI: Ice Lake to Rocket Lake, Xeons from Cascade Lake on, and AMD from Zen 4 on.
    Avx512,
    /// 32-bit Arm with NEON: a Raspberry Pi 2 or later, on a 32-bit system.
    Neon32,
    /// AArch64 with baseline NEON: Raspberry Pi 3 and 4.
    Neon,
    /// AArch64 with dot products: Raspberry Pi 5, RK3588.
    NeonDot,
    /// AArch64 with dot products and 8-bit matrix products: Cortex-A510, A710 and later.
    NeonI8mm,
}

impl Isa {
    /// All of them, each after those that it improves on.
    pub const ALL: &[Self] = &[
        Self::Portable,
        Self::Sse41,
        Self::Avx2,
        Self::AvxVnni,
        Self::Avx512,
        Self::Neon32,
        Self::Neon,
        Self::NeonDot,
        Self::NeonI8mm,
    ];

    /// The best that this CPU has.
    pub fn best() -> Self {
        Cpu::best().isa()
    }

    /// Its name in flags and reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Sse41 => "sse4.1",
            Self::Avx2 => "avx2",
            Self::AvxVnni => "avx-vnni",
            Self::Avx512 => "avx512",
            Self::Neon32 => "neon32",
            Self::Neon => "neon",
            Self::NeonDot => "neon-dot",
            Self::NeonI8mm => "neon-i8mm",
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// A name that is not one of [`Isa::ALL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnknownIsa;

impl fmt::Display for UnknownIsa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("unknown instruction set; choose from:")?;
        Isa::ALL.iter().try_for_each(|isa| write!(formatter, " {isa}"))
    }
}

impl core::error::Error for UnknownIsa {}

impl FromStr for Isa {
    type Err = UnknownIsa;

    fn from_str(name: &str) -> Result<Self, UnknownIsa> {
        Self::ALL.iter().copied().find(|isa| isa.name().eq_ignore_ascii_case(name)).ok_or(UnknownIsa)
    }
}

#[cfg(all(feature = "std", target_arch = "x86_64"))]
macro_rules! has_x86 {
    ($($feature:tt),*) => { $(std::is_x86_feature_detected!($feature))&&* };
}

#[cfg(not(all(feature = "std", target_arch = "x86_64")))]
macro_rules! has_x86 {
    ($($feature:tt),*) => { cfg!(all(target_arch = "x86_64", $(target_feature = $feature),*)) };
}

#[cfg(all(feature = "std", target_arch = "aarch64"))]
macro_rules! has_aarch64 {
    ($($feature:tt),*) => { $(std::arch::is_aarch64_feature_detected!($feature))&&* };
}

#[cfg(not(all(feature = "std", target_arch = "aarch64")))]
macro_rules! has_aarch64 {
    ($($feature:tt),*) => { cfg!(all(target_arch = "aarch64", $(target_feature = $feature),*)) };
}

/// Whether AVX-512 can permute single bytes, which on Cascade Lake it cannot.
#[cfg(all(feature = "fast", target_arch = "x86_64"))]
#[inline(always)]
pub(crate) fn has_vbmi() -> bool {
    has_x86!("avx512vbmi")
}

/// Stable Rust has no test for this, so it asks Linux.
fn has_neon32() -> bool {
    #[cfg(all(feature = "std", target_arch = "arm", target_os = "linux"))]
    {
        unsafe extern "C" {
            safe fn getauxval(entry: core::ffi::c_ulong) -> core::ffi::c_ulong;
        }
        const CAPABILITIES: core::ffi::c_ulong = 16;
        getauxval(CAPABILITIES) & 1 << 12 != 0
    }
    #[cfg(not(all(feature = "std", target_arch = "arm", target_os = "linux")))]
    false
}

/// Proof that this CPU runs an instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu(Isa);

impl Cpu {
    /// Needs no particular instructions.
    pub const PORTABLE: Self = Self(Isa::Portable);

    /// `isa`, if this CPU has it. Without the `std` feature, only what the build itself requires is known.
    pub fn with(isa: Isa) -> Option<Self> {
        let present = match isa {
            Isa::Portable => true,
            Isa::Sse41 => has_x86!("sse4.1"),
            Isa::Avx2 => has_x86!("avx2", "fma"),
            Isa::AvxVnni => has_x86!("avx2", "fma", "avxvnni"),
            Isa::Avx512 => {
                has_x86!("avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni")
            }
            Isa::Neon32 => has_neon32(),
            Isa::Neon => has_aarch64!("neon"),
            Isa::NeonDot => has_aarch64!("neon", "dotprod"),
            Isa::NeonI8mm => has_aarch64!("neon", "dotprod", "i8mm"),
        };
        #[cfg(feature = "fast")]
        crate::fast::pipeline::Pipeline::detect();
        present.then_some(Self(isa))
    }

    /// Every instruction set that this CPU has, the best last.
    pub fn available() -> impl Iterator<Item = Self> {
        Isa::ALL.iter().filter_map(|&isa| Self::with(isa))
    }

    /// The best instruction set that this CPU has.
    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self::PORTABLE)
    }

    /// The best that this CPU has up to `cap`, unless `cap` is for another architecture.
    pub fn at_most(cap: Isa) -> Option<Self> {
        let is_native = match cap {
            Isa::Portable => true,
            Isa::Sse41 | Isa::Avx2 | Isa::AvxVnni | Isa::Avx512 => cfg!(target_arch = "x86_64"),
            Isa::Neon32 => cfg!(target_arch = "arm"),
            Isa::Neon | Isa::NeonDot | Isa::NeonI8mm => cfg!(target_arch = "aarch64"),
        };
        Self::available().filter(|cpu| is_native && cpu.0 as u8 <= cap as u8).last()
    }

    /// The instruction set.
    pub fn isa(self) -> Isa {
        self.0
    }
}
