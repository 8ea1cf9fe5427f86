//! The rows of operators that only a host can plan. Anywhere else, their lowerings say so.

use super::prelude::*;

/// WHERE and UNIQUE. On a host, this refusal hands them to the lowerings for sizes that depend on the data.
pub(super) const SIZED_BY_DATA: Implementation =
    Implementation::new(|_| Err(Problem::DataDependentSize("its output")), &[]);

#[cfg(full_host)]
pub(super) use super::hashtable::{HASHTABLE, HASHTABLE_FIND, HASHTABLE_IMPORT, HASHTABLE_SIZE};

pub(super) const TABLE_ON_DEVICE: Problem = Problem::Unsupported("a hash table outside a session");

#[cfg(not(full_host))]
pub(super) const HASHTABLE: Implementation = Implementation::new(|_| Err(TABLE_ON_DEVICE), &[]);
#[cfg(not(full_host))]
pub(super) use {HASHTABLE as HASHTABLE_FIND, HASHTABLE as HASHTABLE_IMPORT, HASHTABLE as HASHTABLE_SIZE};
