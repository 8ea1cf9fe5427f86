//! The public interface, as a user meets it.

mod control;
mod custom;
mod data;
mod fusion;
mod graphs;
mod limits;
mod names;
mod own_devices;
mod rare;
mod refusals;
mod released_names;
mod resize;
mod sequel;
mod session;
mod shapes;
mod stopping;
mod variables;

use edgerun::{Error, Model, Session};

fn load(bytes: Vec<u8>) -> Result<Session, Error> {
    Session::new(&Model::from_bytes(bytes)?)
}

/// Runs a model of one float input, and returns its first output.
fn run(session: &mut Session, input: &[f32]) -> Vec<f32> {
    session.input_mut(0).unwrap().copy_from_slice(input);
    session.invoke().unwrap();
    session.output(0).unwrap().to_vec()
}
