//! The stick as a device of the running kernel, through its virtual host controller, `vhci-hcd`. No network is involved.

mod server;
mod wire;

use std::convert::Infallible;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{fs, io, thread};

use edgerun_edgetpu::Link;

use crate::SimulatedStick;

const CONTROLLER: &str = "/sys/devices/platform/vhci_hcd.0";
/// How soon a change that was made by hand shows on the bus.
const TICK: Duration = Duration::from_millis(10);

impl SimulatedStick {
    /// Keeps the stick attached to `vhci-hcd` for as long as it is plugged in, in real time. It takes the first port of
    /// its speed, in both stages. The kernel then decides on access and claims. It needs root.
    pub fn attach_to_kernel(&self) -> io::Result<Infallible> {
        loop {
            let status = fs::read_to_string(format!("{CONTROLLER}/status"))?;
            let (is_plugged, link, generation) = {
                let device = &mut self.lock().device;
                device.advance(TICK);
                (device.stage().is_some(), device.link, device.generation())
            };
            let (hub, speed) = match link {
                Link::Usb1 => ("hs", 2),
                Link::Usb2 => ("hs", 3),
                Link::Usb3 => ("ss", 5),
            };
            if let Some(port) = first_port_if_free(&status, hub).filter(|_| is_plugged) {
                let (ours, kernels) = UnixStream::pair()?;
                fs::write(format!("{CONTROLLER}/attach"), format!("{port} {} 1 {speed}", kernels.as_raw_fd()))?;
                drop(kernels);
                server::serve(self, generation, &ours);
            }
            thread::sleep(TICK);
        }
    }
}

/// The kernel takes a moment to free a port that was left, and any other would give the stick another name.
fn first_port_if_free(status: &str, hub: &str) -> Option<u32> {
    const FREE: &str = "004";
    let mut columns = status.lines().find_map(|row| row.strip_prefix(hub))?.split_whitespace();
    columns.next()?.parse().ok().filter(|_| columns.next() == Some(FREE))
}
