//! The same model with every operator linked, which shows that the search for unused code can find some.

#![no_std]
#![no_main]

use edgerun_core::{Arena, OperatorSet};
use edgerun_firmware_tests::check;
use edgerun_firmware_tests::measured::ARENA_BYTES;

#[cortex_m_rt::entry]
fn main() -> ! {
    // The entry attribute turns this into a unique reference.
    static mut ARENA: Arena<ARENA_BYTES> = Arena::new();
    check(OperatorSet::ALL, ARENA)
}
