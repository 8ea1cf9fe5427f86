//! The passes that turn lowered nodes into a plan, in the order in which they run.
//!
//! | Pass | Does | On a device |
//! | --- | --- | --- |
//! | [`fold`] | Computes at load what depends on constants alone | Yes |
//! | `place` | Gives operators to other devices, and finds their partitions | No |
//! | [`fuse`] | Lets one node do the work of several | For the fast kernels |
//! | `blocks` | Runs chains of nodes row by row, for microcontrollers | No |
//! | [`choose`] | Chooses kernels, and packs their weights | Yes |
//! | `sequel` | Has a convolution's step do the work of the next, as each is chosen | No |
//! | [`memory`] | Gives activations and scratch their offsets | Scratch goes on top |
//! | [`serialize`] | Writes the plan | Yes |

#[cfg(host)]
pub(crate) mod blocks;
pub(crate) mod choose;
pub(crate) mod fold;
pub(crate) mod fuse;
pub(crate) mod memory;
#[cfg(all(host, feature = "steps"))]
pub(crate) mod place;
#[cfg(tuned_host)]
mod sequel;
pub(crate) mod serialize;
