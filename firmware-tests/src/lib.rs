//! What the tests need from a board: logs, an exit code, a clock, and the sizes of flash and stack in use.
//!
//! No allocator is linked, so any use of one would not build.

#![no_std]

#[cfg_attr(target_arch = "arm", path = "cortex_m.rs")]
#[cfg_attr(target_arch = "riscv32", path = "riscv.rs")]
mod cpu;
pub mod memory;

#[cfg(feature = "probe")]
use defmt_rtt as _;
#[cfg(not(feature = "probe"))]
use defmt_semihosting as _;

/// What [`measure`] counts.
pub const UNIT: &str = if cfg!(feature = "probe") { "cycles" } else { "instructions" };

/// The cycles that `work` takes on a board. QEMU's clock follows the instructions, so there a loop of known length turns
/// ticks into those.
pub fn measure(work: &mut dyn FnMut()) -> u64 {
    const TURNS: u32 = 500_000;
    let ticks = cpu::ticks(work).saturating_sub(cpu::ticks(&mut || {}));
    if cfg!(feature = "probe") {
        return ticks;
    }
    let [short, long] = [1, 1 + TURNS].map(|turns| cpu::ticks(&mut || cpu::spin(turns)));
    ticks * 2 * u64::from(TURNS) / (long - short)
}

/// The message is left out, as formatting it would take more flash than some models' kernels.
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    if let Some(place) = info.location() {
        defmt::error!("panicked at {=str}:{=u32}", place.file(), place.line());
    }
    semihosting::process::exit(1)
}

#[defmt::panic_handler]
fn logged_panic() -> ! {
    semihosting::process::exit(1)
}

fn fault() -> ! {
    defmt::error!("the CPU faulted");
    semihosting::process::exit(2)
}
