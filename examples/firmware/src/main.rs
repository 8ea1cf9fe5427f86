//! Classifies a picture in a static arena, with no allocator. Copy this folder, and change the paths and `memory.x`.

#![no_std]
#![no_main]

use edgerun_core::{Arena, Error};
use semihosting::{println, process};

mod model {
    include!(concat!(env!("OUT_DIR"), "/model.rs"));
}

fn classify(arena: &mut Arena<{ model::ARENA_BYTES }>) -> Result<Option<usize>, Error> {
    let mut interpreter = model::interpreter(arena)?;
    // A camera's frame goes here, before every invocation.
    interpreter.input_mut(0).into_iter().for_each(|pixels| pixels.fill(0));
    interpreter.invoke()?;
    let scores = interpreter.output(0).unwrap_or_default();
    Ok((0..scores.len()).max_by_key(|&class| scores[class] as i8))
}

#[cortex_m_rt::entry]
fn main() -> ! {
    // The entry attribute turns this into a unique reference.
    static mut ARENA: Arena<{ model::ARENA_BYTES }> = Arena::new();
    match classify(ARENA) {
        Ok(class) => println!("class {}, in an arena of {} bytes", class.unwrap_or(0), model::ARENA_BYTES),
        Err(error) => panic!("{error}"),
    }
    process::exit(0)
}
