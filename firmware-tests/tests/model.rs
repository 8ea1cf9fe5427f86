//! One model from flash, in a static arena, against its goldens. `build.rs` chooses it.

#![no_std]
#![no_main]

use defmt::{assert, unwrap};
use edgerun_core::{Arena, Interpreter};
use edgerun_firmware_tests::{UNIT, measure, memory};
use static_cell::ConstStaticCell;

include!(concat!(env!("OUT_DIR"), "/model.rs"));

/// For each invocation: a byte that is 1 if the model starts afresh, the inputs, and the outputs.
static GOLDENS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/goldens"));
/// For each output: how far its floats may be off, or 0 for the same bytes.
const ATOL: &[f32] = include!(concat!(env!("OUT_DIR"), "/atol.rs"));

static ARENA: ConstStaticCell<Arena<ARENA_BYTES>> = ConstStaticCell::new(Arena::new());

fn matches(found: &[u8], expected: &[u8], atol: f32) -> bool {
    let [found_floats, floats] =
        [found, expected].map(|bytes| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes));
    let is_loose = atol > 0.0 && found.len().is_multiple_of(4);
    found == expected || is_loose && found_floats.zip(floats).all(|(a, b)| (a - b).abs() <= atol)
}

/// Fills the inputs from the front of `goldens`.
fn feed(interpreter: &mut Interpreter, goldens: &mut &[u8]) {
    if *unwrap!(goldens.split_off_first()) == 1 {
        unwrap!(interpreter.reset());
    }
    for index in 0..interpreter.plan().inputs().len() {
        let input = unwrap!(interpreter.input_mut(index));
        input.copy_from_slice(unwrap!(goldens.split_off(..input.len())));
    }
}

#[inline(never)]
fn check_goldens(arena: &mut Arena<ARENA_BYTES>) {
    // Nothing may count on memory that starts as zeros.
    arena.fill(0x5a);
    let (mut interpreter, mut goldens, mut invocation) = (unwrap!(interpreter(arena)), GOLDENS, 0);
    assert!(!goldens.is_empty(), "there are no goldens");
    while !goldens.is_empty() {
        feed(&mut interpreter, &mut goldens);
        unwrap!(interpreter.invoke());
        for (index, found) in (0..).map_while(|index| interpreter.output(index)).enumerate() {
            let (expected, atol) = (unwrap!(goldens.split_off(..found.len())), ATOL.get(index).copied().unwrap_or(0.0));
            assert!(
                matches(found, expected, atol),
                "output {} of invocation {} differs from its golden",
                index,
                invocation
            );
        }
        invocation += 1;
    }
}

#[inline(never)]
fn time_first_case(arena: &mut Arena<ARENA_BYTES>) -> u64 {
    let mut interpreter = unwrap!(interpreter(arena));
    feed(&mut interpreter, &mut &*GOLDENS);
    measure(&mut || unwrap!(interpreter.invoke()))
}

#[defmt_test::tests]
mod tests {
    use super::*;

    #[test]
    fn the_model_matches_its_goldens() {
        let arena = ARENA.take();
        let stack = memory::stack_high_water(&mut || check_goldens(arena));
        let (time, code) = (time_first_case(arena), memory::flash_bytes() - MODEL.len() - GOLDENS.len());
        defmt::println!(
            "measured {=str}={} arena_bytes={} stack_bytes={} code_bytes={}",
            UNIT,
            time,
            ARENA_BYTES,
            stack,
            code
        );
    }
}
