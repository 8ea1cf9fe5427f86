//! What a session needs from a client of another process's devices. It joins edgerun's own crates, and may change.

use std::sync::Arc;
use std::time::Instant;

use crate::{DeviceError, Model, ServerAddress, TensorInfo};

/// A way to reach servers.
pub trait Client: Send + Sync {
    /// Has `server` run `model`. One that cannot be reached now is no error here, and says so in its `status`.
    fn open(&self, server: &ServerAddress, model: &Model, has_state: bool) -> Result<Arc<dyn Remote>, DeviceError>;
}

/// One session's use of a model on a server, with the state that is kept there.
pub trait Remote: Send + Sync {
    /// Why the server cannot be used now, while the client is getting it back. It never waits.
    fn status(&self) -> Result<(), DeviceError>;

    /// Runs the model once.
    fn run(&self, call: &Call) -> Result<Reply, Failure>;

    /// Has the next call start from a fresh state.
    fn reset(&self);

    /// Another session's use of it, with a fresh state.
    fn fork(&self) -> Arc<dyn Remote>;

    /// How often the server has been lost.
    fn losses(&self) -> u64;
}

/// One invocation.
pub struct Call<'a> {
    /// What the inputs hold.
    pub inputs: &'a [TensorInfo],
    /// Their bytes.
    pub data: &'a [&'a [u8]],
    /// What the outputs should hold, at their largest.
    pub outputs: &'a [TensorInfo],
    /// Whether the inputs may differ from the model's on axes that it does not mark as free.
    pub frees_all_axes: bool,
    /// The caller's deadline, if it has one.
    pub deadline: Option<Instant>,
}

/// What a server answered.
pub struct Reply {
    /// Each output's shape and bytes, which fit the [`Call`].
    pub outputs: Vec<(Vec<usize>, Vec<u8>)>,
    /// The server's device that ran it.
    pub device: Option<String>,
    /// Why that is not the first that the server was asked to use.
    pub fallback: Option<String>,
}

/// Why there is no reply.
pub enum Failure {
    /// The server or the way to it is at fault, so another device may stand in.
    Device(DeviceError),
    /// The data is, for this reason.
    Data(String),
}

impl From<DeviceError> for Failure {
    fn from(error: DeviceError) -> Self {
        Self::Device(error)
    }
}
