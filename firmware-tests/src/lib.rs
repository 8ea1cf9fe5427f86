//! Runs a model from flash, in the arena that the host measured. No allocator is linked, so any use of one would not build.

#![no_std]

use edgerun_core::{Arena, Error, Interpreter, OperatorSet, Target};
use semihosting::{println, process};

/// What `build.rs` worked out.
pub mod measured {
    use edgerun_core::TensorType::*;
    use edgerun_core::{Builtin, OpCode, Operator, OperatorSet, Types};

    include!(concat!(env!("OUT_DIR"), "/measured.rs"));
}

use measured::{ARENA_BYTES, CASES, MODEL};

/// Checks the arena size and the goldens, then ends the emulator; a panic ends it with a failure.
pub fn check(operators: OperatorSet, arena: &mut Arena<ARENA_BYTES>) -> ! {
    let refusal = Interpreter::new(MODEL, operators, Target::small(), &mut arena[..ARENA_BYTES - 1]).err();
    let exact = Error::ArenaTooSmall { needed: ARENA_BYTES, available: ARENA_BYTES - 1 };
    assert!(refusal == Some(exact), "the target and the host disagree on the arena size");

    let mut interpreter =
        Interpreter::new(MODEL, operators, Target::small(), arena).unwrap_or_else(|error| panic!("{error}"));
    for (index, &(input, expected)) in CASES.iter().enumerate() {
        interpreter.input_mut(0).expect("the model has an input").copy_from_slice(input);
        interpreter.invoke().unwrap_or_else(|error| panic!("{error}"));
        assert!(interpreter.output(0) == Some(expected), "case {index} differs from its golden");
    }
    println!("{} cases match their goldens, in an arena of {ARENA_BYTES} bytes", CASES.len());
    process::exit(0)
}

#[cortex_m_rt::exception]
unsafe fn HardFault(_: &cortex_m_rt::ExceptionFrame) -> ! {
    process::exit(2)
}
