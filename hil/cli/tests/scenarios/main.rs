//! Sessions and pipelines on simulated sticks. These compute no network, so their answers are compared with those of
//! other runs, and mean nothing else.

mod campaign;
mod doctor;
mod fallback;
mod graphs;
mod heat;
mod opening;
mod parts;
mod pipelines;
mod ports;
mod recovery;
#[path = "../rig/mod.rs"]
mod rig;
mod transfers;
