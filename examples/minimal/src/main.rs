//! Runs a model on the raw tensor on standard input, and prints its first output. `Cargo.toml` keeps it small and free of C.

use std::error::Error;
use std::io::Read;

fn main() -> Result<(), Box<dyn Error>> {
    let model = edgerun::Model::open(std::env::args_os().nth(1).ok_or("usage: minimal MODEL < TENSOR")?)?;
    let mut session = edgerun::Session::new(&model)?;
    std::io::stdin().read_exact(session.input_bytes_mut(0)?)?;
    session.invoke()?;
    println!("{:.3?}", session.dequantize_output(0)?);
    Ok(())
}
