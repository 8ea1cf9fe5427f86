//! Sessions and pipelines on simulated sticks. These compute no network, so their answers are compared with those of
//! other runs, and mean nothing else.

mod campaign;
mod doctor;
mod fallback;
mod graphs;
mod opening;
mod parts;
mod pipelines;
#[path = "../rig/mod.rs"]
mod rig;
