//! Ties a plan to the model, the operator set and the version that it was written for.
//!
//! A plan holds multipliers and offsets that were derived from its model. With a retrained model, which often has the
//! very same length, it would run and answer wrongly. The hashes guard against that mistake, not against an attacker.

use twox_hash::XxHash32;

use super::{Header, VERSION, builtin_of};
use crate::{Error, OperatorSet};

// Never inlined, so that firmware has it once.
#[inline(never)]
fn hash(seed: u32, bytes: &[u8]) -> u32 {
    XxHash32::oneshot(seed, bytes)
}

/// It starts from this crate's version, so that no release takes another's plans.
fn hash_of_operators(operators: &OperatorSet) -> u16 {
    let mut so_far = hash(0, env!("CARGO_PKG_VERSION").as_bytes());
    for row in operators.builtin {
        so_far = hash(so_far ^ builtin_of(row.code).0 as u32, &row.types.key());
    }
    operators.customs().fold(so_far, |so_far, custom| hash(so_far, custom.name().as_bytes())) as u16
}

/// Writes the hashes into the header of `plan`, so that [`Plan::open`](super::Plan::open) takes it.
pub(crate) fn seal(plan: &mut [u8], model: &[u8], operators: &OperatorSet) {
    let header: &mut Header = bytemuck::from_bytes_mut(&mut plan[..size_of::<Header>()]);
    header.model_hash = hash(0, model);
    header.operators_hash = hash_of_operators(operators);
}

pub(super) fn check(header: &Header, model: &[u8], operators: &OperatorSet) -> Result<(), Error> {
    if header.version != VERSION {
        return Err(Error::Mismatch("version of edgerun"));
    }
    if header.model_hash != hash(0, model) {
        return Err(Error::Mismatch("model"));
    }
    if header.operators_hash != hash_of_operators(operators) {
        return Err(Error::Mismatch("operator set"));
    }
    Ok(())
}
