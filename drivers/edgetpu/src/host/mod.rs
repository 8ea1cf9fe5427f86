//! Sticks on a machine with an operating system: finding and booting them, sharing them, and getting them back.

mod bring_up;
mod bus;
mod doctor;
mod driver;
pub mod firmware;
mod names;
mod seats;
mod segments;
mod stick;
mod trace;
mod trouble;

pub use bus::{Attachment, Bus, Connection, Stage};
pub use doctor::{Check, Diagnosis, Verdict};
pub use driver::{EdgeTpu, EdgeTpuSettings};
pub use names::{is_segment, segment_paths};
pub use trace::{TRACE_FORMAT, UsbTrace};
