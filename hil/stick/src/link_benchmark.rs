//! How near a warm inference comes to the limit of a simulated link. The chip and the host's processor take no time.

use std::path::{Path, PathBuf};
use std::time::Duration;

use edgerun_edgetpu::host::{EdgeTpu, EdgeTpuSettings};
use edgerun_edgetpu::package::Hint;
use edgerun_edgetpu::{Link, OPERATOR_NAME, Package};
use edgerun_model::OpCode;
use edgerun_session::{Device, Model, Options, Session, Stick};
use edgerun_simulated_stick::{SimulatedBus, Timing};

use crate::Result;

/// What sticks have been measured to take on USB 3, and what bulk transfers reach on USB 2, in bytes a second.
const LINKS: [(Link, f64); 2] = [(Link::Usb3, 350e6), (Link::Usb2, 40e6)];
/// One microframe, as on bare metal, and what a virtual machine can take.
const ROUND_TRIPS: [Duration; 2] = [Duration::from_micros(125), Duration::from_millis(1)];
const MAX_EXCESS: f64 = 0.1;
const HEADER_BYTES: usize = 8;
const EVENT_BYTES: usize = 16;

/// What any driver must do for one inference.
#[derive(Default)]
struct Traffic {
    bytes: usize,
    /// No message may start before the host has read what the chip sent earlier, so each change back to sending costs one.
    round_trips: u32,
}

impl Traffic {
    fn of(model: &Model) -> Result<Self> {
        let graph = edgerun_model::Model::parse(model.bytes())?.subgraph(0)?;
        let mut traffic = Self::default();
        let mut is_sending = false;
        for operator in (0..graph.operator_count()).flat_map(|index| graph.operator(index)) {
            if operator.code != OpCode::Custom(OPERATOR_NAME) {
                continue;
            }
            for hint in Package::open(operator.custom_options.bytes)?.main.hints() {
                let (bytes, is_message) = match hint? {
                    Hint::Instructions(bytes) | Hint::Parameters(bytes) => (HEADER_BYTES + bytes.len(), true),
                    Hint::Input(_, range) | Hint::ScratchToChip(range) => (HEADER_BYTES + range.len(), true),
                    Hint::Output(_, range) | Hint::ScratchFromChip(range) => (range.len(), false),
                    Hint::Interrupt(_) => (EVENT_BYTES, false),
                    Hint::Fence => continue,
                };
                traffic.bytes += bytes;
                traffic.round_trips += u32::from(is_message && !is_sending);
                is_sending = is_message;
            }
        }
        Ok(traffic)
    }

    fn limit(&self, timing: Timing) -> Duration {
        Duration::from_secs_f64(self.bytes as f64 / timing.bytes_per_second) + timing.round_trip * self.round_trips
    }
}

fn warm_inference(model: &Model, link: Link, timing: Timing) -> Result<Duration> {
    let bus = SimulatedBus::new();
    bus.learn(model)?;
    let stick = bus.add("1-1", link);
    stick.set_timing(timing);
    stick.plug_running();
    let options = Options::new().driver(EdgeTpu::on_bus(bus, EdgeTpuSettings::default()));
    let mut session = Session::with_options(model, &options.device(Device::EdgeTpu(Stick::Any)))?;
    session.invoke()?;
    let before = stick.counters().waited;
    session.invoke()?;
    Ok(stick.counters().waited - before)
}

/// Prints a row, and returns its largest excess over the limit.
fn measure(path: &Path) -> Result<f64> {
    let model = Model::open(path)?;
    let traffic = Traffic::of(&model)?;
    let mut row =
        format!("| {} | {} | {} |", path.file_stem().unwrap_or_default().display(), traffic.bytes, traffic.round_trips);
    let mut worst = 0.0;
    for (link, bytes_per_second) in LINKS {
        for round_trip in ROUND_TRIPS {
            let timing = Timing { round_trip, bytes_per_second };
            let time = warm_inference(&model, link, timing)?;
            let excess = time.div_duration_f64(traffic.limit(timing)) - 1.0;
            row += &format!(" {:.2} ms, {:+.1}% |", time.as_secs_f64() * 1e3, 100.0 * excess);
            worst = excess.max(worst);
        }
    }
    println!("{row}");
    Ok(worst)
}

pub(crate) fn run(models: &[PathBuf]) -> Result<()> {
    println!("Simulated times, and their excess over the link's limit:\n");
    println!("| Model | Bytes | Round trips | USB 3, 125 µs | USB 3, 1 ms | USB 2, 125 µs | USB 2, 1 ms |");
    let excesses = models.iter().map(|path| measure(path).map_err(|error| format!("{path:?}: {error}")));
    let worst = excesses.collect::<std::result::Result<Vec<_>, _>>()?.into_iter().fold(0.0, f64::max);
    println!("\nThe largest excess is {:.1}%.", 100.0 * worst);
    if worst <= MAX_EXCESS { Ok(()) } else { Err(format!("that is over {:.0}%", 100.0 * MAX_EXCESS).into()) }
}
