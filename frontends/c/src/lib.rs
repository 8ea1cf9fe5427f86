//! The C interfaces of TensorFlow Lite and libedgetpu. The headers in `include/` document each function.
//!
//! Handles are looked up and never followed, so a null, stale or foreign one is an error. Only strings, lists and buffers are taken on
//! trust.

mod boundary;
mod delegates;
mod edgetpu;
mod fork;
mod graph;
mod handles;
mod interpreter;
mod layout;
mod model;
mod options;
mod registrations;
mod signature;
mod tensor;
