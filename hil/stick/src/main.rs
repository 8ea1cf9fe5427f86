//! The simulated stick, for tests that are scripts.

mod link_benchmark;

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use edgerun_edgetpu::Link;
use edgerun_edgetpu::host::{EdgeTpu, EdgeTpuSettings};
use edgerun_session::{Device, Model, Options, Session, Stick};
use edgerun_simulated_stick::{Fault, SimulatedBus, SimulatedStick};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A simulated Coral USB Accelerator. Its answers are hashes, not inferences.
#[derive(Parser)]
enum Arguments {
    /// Be a USB device of this kernel, through vhci-hcd. Needs root.
    ///
    /// It reads orders from standard input, and answers each with one line:
    ///   plug usb2|usb3       power up in the bootloader
    ///   unplug
    ///   inject FAULT AFTER   for example `inject Hang 3`, which lets three transfers pass
    ///   count WHAT           boots, resets, wakes, weight_loads, inferences or faults
    ///   awake                true or false
    ///   violations           the breaches of the protocol so far, or []
    #[command(verbatim_doc_comment)]
    Attach {
        /// The compiled models that it can run.
        models: Vec<PathBuf>,
    },
    /// Write the raw outputs that a fault-free simulated stick gives. No USB is involved.
    Answer {
        /// A compiled model.
        model: PathBuf,
        /// The raw bytes of each input.
        inputs: Vec<PathBuf>,
    },
    /// Time warm inferences on simulated links, and fail if one is over 10% above the link's limit.
    Link {
        /// Compiled models.
        #[arg(required = true)]
        models: Vec<PathBuf>,
    },
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse() {
        Arguments::Attach { models } => attach(&models),
        Arguments::Answer { model, inputs } => answer(model, &inputs),
        Arguments::Link { models } => link_benchmark::run(&models),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn attach(models: &[PathBuf]) -> Result<()> {
    let bus = SimulatedBus::new();
    for path in models {
        bus.learn(&Model::open(path)?)?;
    }
    let stick = bus.add("1-1", Link::Usb3);
    let attached = stick.clone();
    std::thread::spawn(move || {
        let Err(error) = attached.attach_to_kernel();
        eprintln!("error: cannot attach to vhci-hcd: {error}");
        std::process::exit(1);
    });
    io::stdin().lines().try_for_each(|order| Ok(writeln!(io::stdout(), "{}", obey(&stick, &order?)?)?))
}

fn obey(stick: &SimulatedStick, order: &str) -> Result<String> {
    let counters = stick.counters();
    match Vec::from_iter(order.split_whitespace())[..] {
        ["plug", link @ ("usb2" | "usb3")] => {
            stick.unplug_and_change_link(if link == "usb2" { Link::Usb2 } else { Link::Usb3 });
            stick.plug();
        }
        ["unplug"] => stick.unplug(),
        ["inject", name, after] => {
            let fault = Fault::ALL.into_iter().find(|fault| format!("{fault:?}") == name);
            stick.inject(fault.ok_or(format!("choose a fault from {:?}", Fault::ALL))?, after.parse()?);
        }
        ["count", "boots"] => return Ok(counters.boots.to_string()),
        ["count", "resets"] => return Ok(counters.resets.to_string()),
        ["count", "wakes"] => return Ok(counters.wakes.to_string()),
        ["count", "weight_loads"] => return Ok(counters.weight_loads.to_string()),
        ["count", "inferences"] => return Ok(counters.inferences.to_string()),
        ["count", "faults"] => return Ok(counters.faults().to_string()),
        ["awake"] => return Ok(stick.is_awake().to_string()),
        ["violations"] => return Ok(format!("{:?}", stick.violations())),
        _ => return Err(format!("{order:?} is no order").into()),
    }
    Ok("ok".into())
}

fn answer(model: PathBuf, inputs: &[PathBuf]) -> Result<()> {
    let (bus, model) = (SimulatedBus::new(), Model::open(model)?);
    bus.learn(&model)?;
    bus.add("1-1", Link::Usb3).plug_running();
    let options = Options::new().driver(EdgeTpu::on_bus(bus, EdgeTpuSettings::default()));
    let mut session = Session::with_options(&model, &options.device(Device::EdgeTpu(Stick::Any)))?;
    for (position, path) in inputs.iter().enumerate() {
        let (bytes, input) = (std::fs::read(path)?, session.input_bytes_mut(position)?);
        if bytes.len() != input.len() {
            return Err(format!("{path:?} has {} bytes, not {}", bytes.len(), input.len()).into());
        }
        input.copy_from_slice(&bytes);
    }
    session.invoke()?;
    (0..session.outputs().len()).try_for_each(|position| Ok(io::stdout().write_all(session.output_bytes(position)?)?))
}
