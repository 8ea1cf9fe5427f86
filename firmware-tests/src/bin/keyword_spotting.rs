//! The model with its own operators alone.

#![no_std]
#![no_main]

use edgerun_core::Arena;
use edgerun_firmware_tests::check;
use edgerun_firmware_tests::measured::{ARENA_BYTES, OPERATORS};

#[cortex_m_rt::entry]
fn main() -> ! {
    // The entry attribute turns this into a unique reference.
    static mut ARENA: Arena<ARENA_BYTES> = Arena::new();
    check(OPERATORS, ARENA)
}
