use edgerun_kernels::Isa;

/// Every buffer that the caller provides must start at a multiple of this.
pub const ALIGNMENT: usize = 16;

/// What a plan is made for. It says nothing about the machine that makes it, so a host can size a firmware's arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The instruction set of the fast kernels, if they are used.
    pub(crate) isa: Option<Isa>,
    pub(crate) threads: u32,
    pub(crate) is_small: bool,
    pub(crate) is_observable: bool,
    /// Whether tensors may be fused away.
    pub(crate) may_fuse: bool,
}

impl Target {
    /// For microcontrollers, in the least memory: weights are read in place, and an invocation may overwrite its inputs.
    pub const fn small() -> Self {
        Self { isa: None, threads: 1, is_small: true, is_observable: false, may_fuse: true }
    }

    /// The reference kernels, with inputs that stay intact from one invocation to the next.
    pub const fn reference() -> Self {
        Self { is_small: false, ..Self::small() }
    }

    /// The most speed: SIMD kernels on packed weights, with scratch for `threads`. Inputs stay intact.
    #[cfg(feature = "fast")]
    pub const fn fast(isa: Isa, threads: u32) -> Self {
        Self { isa: Some(isa), threads: if threads == 0 { 1 } else { threads }, ..Self::reference() }
    }

    /// This target, with every tensor that an operator of the main graph writes shown to the [`Monitor`](crate::Monitor).
    /// Nothing is fused.
    pub const fn observable(self) -> Self {
        Self { is_observable: true, may_fuse: false, ..self }
    }

    /// This target with its fusions and blocks, and with each tensor that survives them shown to the
    /// [`Monitor`](crate::Monitor).
    pub const fn observable_when_fused(self) -> Self {
        Self { is_observable: true, ..self }
    }

    /// The alignment of tensors: a cache line for SIMD, and otherwise the widest number.
    pub(crate) fn alignment(&self) -> u32 {
        if self.isa.is_some() { 64 } else { 8 }
    }
}
