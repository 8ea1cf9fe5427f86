//! Checks a device against the reference kernels, layer by layer: `cargo run --example parity -- examples/sample/model.tflite cpu`.

use std::error::Error;

use edgerun::tasks::RandomTensors;
use edgerun::{Device, Model, Options, Parity, Tolerance};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, model, device] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: parity MODEL DEVICE".into());
    };
    let mut parity =
        Parity::new(&Model::open(model)?, &Options::new(), &[Device::CpuReference, device.parse()?], true)?;
    let mut random = RandomTensors::new(0);
    for _ in 0..10 {
        let inputs = parity.inputs().iter().map(|tensor| random.draw(tensor)).collect::<Result<Vec<_>, _>>()?;
        parity.compare(&inputs)?;
    }
    let layers = &parity.comparisons()[0].layers;
    match layers.iter().find(|layer| layer.drift.differing > 0) {
        Some(layer) => {
            println!("operator {} ({}) is the first to differ, by {}", layer.operator, layer.op, layer.drift.largest)
        }
        None => println!("all {} layers are identical", layers.len()),
    }
    if parity.passes(Tolerance::default()) { Ok(()) } else { Err("the devices differ".into()) }
}
