//! The clock and the faults of a RISC-V core.

use riscv::register::mcycle;

/// The ticks of the core's clock during `work`.
#[inline(never)]
pub fn ticks(work: &mut dyn FnMut()) -> u64 {
    let start = mcycle::read64();
    work();
    mcycle::read64() - start
}

/// Two instructions a turn.
pub fn spin(turns: u32) {
    // SAFETY: it counts a register down.
    unsafe { core::arch::asm!("2: addi {0}, {0}, -1", "bnez {0}, 2b", inout(reg) turns => _, options(nomem, nostack)) };
}

#[unsafe(export_name = "ExceptionHandler")]
fn exception(_: &riscv_rt::TrapFrame) -> ! {
    crate::fault()
}
