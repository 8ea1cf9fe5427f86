//! Sizes, from the symbols that the linker scripts define.

use core::ptr::with_exposed_provenance_mut;

unsafe extern "C" {
    safe static _flash_start: u8;
    safe static __sidata: u8;
    safe static __sdata: u8;
    safe static __edata: u8;
    safe static __sheap: u8;
    safe static _stack_start: u8;
}

/// All that is in flash: vectors, code, constants and the first values of variables.
pub fn flash_bytes() -> usize {
    (&raw const __sidata).addr() - (&raw const _flash_start).addr() + (&raw const __edata).addr()
        - (&raw const __sdata).addr()
}

/// The depth that the stack reaches during `work`, from its very top.
#[inline(never)]
pub fn stack_high_water(work: &mut dyn FnMut()) -> usize {
    const PAINT: u32 = 0xcdc3_dc3c;
    // This function's own frame is smaller than the margin.
    let (here, margin) = (0u32, 128);
    let free = ((&raw const __sheap).addr()..(core::hint::black_box(&raw const here).addr() - margin)).step_by(4);
    for address in free.clone() {
        // SAFETY: nothing lives between the end of the variables and the stack, and no interrupt is enabled.
        unsafe { with_exposed_provenance_mut::<u32>(address).write_volatile(PAINT) };
    }
    work();
    // SAFETY: the same.
    let painted =
        free.take_while(|&address| unsafe { with_exposed_provenance_mut::<u32>(address).read_volatile() } == PAINT);
    let spare = 4 * painted.count();
    defmt::assert!(spare > 0, "the stack has run into the variables");
    (&raw const _stack_start).addr() - (&raw const __sheap).addr() - spare
}
