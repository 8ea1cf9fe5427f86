//! Each thing that goes wrong with a stick, in words, with its fix.

use std::format;
use std::path::PathBuf;

use edgerun_session::{DeviceError, PortPath, Stick, Trouble};

use crate::{Error, UsbError};

const PASSTHROUGH: &str = "The stick changes its USB identity when its firmware starts. Give a container all of /dev/bus/usb, and a \
    virtual machine the port or the controller, not the device. Otherwise unplug it and plug it in again, into a port or a \
    powered hub that gives 900 mA.";

pub(super) const SLOW_LINK_FIX: &str =
    "Expect two to ten times the latency. Use a USB 3 port and cable, and push the plug in fully.";

pub(super) const PCIE_FIX: &str = "edgerun's own driver is for USB sticks. Only libedgetpu drives a PCIe or M.2 Coral: use \
    --device tflite --delegate libedgetpu.so.1";

pub(super) fn pcie_finding(modules: &[PathBuf]) -> std::string::String {
    let files = std::vec::Vec::from_iter(modules.iter().map(|file| file.to_string_lossy()));
    format!("a PCIe or M.2 Coral is at {}", files.join(" and "))
}

pub(super) fn absent(which: Stick, attached: &[PortPath], pcie_modules: &[PathBuf]) -> DeviceError {
    if attached.is_empty() && !pcie_modules.is_empty() {
        let reason = format!("no Coral USB Accelerator is attached, but {}", pcie_finding(pcie_modules));
        return DeviceError::new(Trouble::Absent, &reason, PCIE_FIX);
    }
    let reason = match which {
        Stick::Port(port) => format!("no Coral stick is at port {port}"),
        Stick::Index(index) if !attached.is_empty() => {
            format!("there is no Coral stick number {index}, counting from 0")
        }
        _ => "no Coral USB Accelerator is attached".into(),
    };
    let fix = match attached {
        [] => "Plug one in with a data cable. In a container or a virtual machine, pass the USB bus through.".into(),
        _ => format!(
            "Choose from:{}",
            attached.iter().map(|port| format!(" edgetpu:{port}")).collect::<std::string::String>()
        ),
    };
    DeviceError::new(Trouble::Absent, &reason, &fix)
}

pub(super) fn was_reset(port: PortPath) -> DeviceError {
    DeviceError::new(
        Trouble::Failed,
        &format!("the Coral stick at port {port} was reset, by another program or by the system"),
        "A program with libedgetpu resets every stick that it tries to open. Take the stick out of its container, or stop it.",
    )
}

pub(super) fn inherited_at(port: PortPath) -> DeviceError {
    inherited(&format!("the Coral stick at port {port}"))
}

pub(super) fn inherited(stick: &str) -> DeviceError {
    DeviceError::new(
        Trouble::Busy,
        &format!("{stick} is busy: the process that this one was forked from had it open"),
        "Open the stick only after the fork, in one process, or start workers without forking.",
    )
}

pub(super) fn no_bus(cause: UsbError) -> DeviceError {
    let fix = "In a container, pass /dev/bus/usb through. Otherwise check that the system has USB support.";
    DeviceError::new(
        Trouble::Absent,
        &format!("no Coral stick can be seen, as the USB bus cannot be read ({cause})"),
        fix,
    )
}

pub(super) fn did_not_return(port: PortPath) -> DeviceError {
    DeviceError::new(
        Trouble::DidNotReturn,
        &format!("the Coral stick at port {port} left the bus to start its firmware, and did not return"),
        PASSTHROUGH,
    )
}

pub(super) fn did_not_start(port: PortPath) -> DeviceError {
    DeviceError::new(
        Trouble::Failed,
        &format!("the Coral stick at port {port} was given its firmware, and is still in its bootloader"),
        "Leave out --firmware if it names another image than Google's. Otherwise unplug the stick and plug it in again, \
         into a port or a powered hub that gives 900 mA.",
    )
}

/// The system lists the stick, but has no device file for it: what a container sees after the stick has come back.
pub(super) fn out_of_reach(port: PortPath) -> DeviceError {
    DeviceError::new(
        Trouble::DidNotReturn,
        &format!("the Coral stick at port {port} left the bus, and did not return where this process can open it"),
        PASSTHROUGH,
    )
}

pub(super) fn of(port: PortPath, error: Error) -> DeviceError {
    let (trouble, what, fix) = match error {
        Error::Usb { cause: UsbError::Denied, .. } => (
            Trouble::NoPermission,
            "cannot be opened: permission denied".into(),
            "Copy edgerun's 71-edgerun-coral.rules to /etc/udev/rules.d, join the plugdev group, and plug the stick in again. A \
             rule must cover both 1a6e:089a and 18d1:9302.",
        ),
        Error::Usb { cause: UsbError::Forbidden, .. } => (
            Trouble::NoPermission,
            "cannot be opened: the container has no cgroup rule for USB devices".into(),
            "Allow them. In Docker: --device-cgroup-rule 'c 189:* rmw'. In LXC: lxc.cgroup2.devices.allow: c 189:* rwm",
        ),
        Error::NoTemperature => {
            (Trouble::Failed, "gives no temperature".into(), "Give it air, as it cannot slow down when hot.")
        }
        Error::Usb { cause: UsbError::Busy, .. } => (
            Trouble::Busy,
            "is busy: another program is using it".into(),
            "Stop that program (`sudo fuser -v /dev/bus/usb/*/*` names it), or choose another stick.",
        ),
        Error::Usb { cause: UsbError::Gone, doing } => (
            Trouble::Failed,
            format!("was unplugged, or lost power, while {doing}"),
            "Plug it in again. If nobody pulled it, use a powered hub.",
        ),
        Error::Overheated => {
            (Trouble::Failed, "overheated and shut down".into(), "Let it cool, give it air, or lower its clock.")
        }
        Error::TooSlow => {
            (Trouble::Failed, "is on a USB 1 link, which it does not work on".into(), "Use a USB 3 port and cable.")
        }
        other => (
            Trouble::Failed,
            format!("failed: {other}"),
            "If this goes on, unplug it and plug it in again, and try a shorter cable or a powered hub.",
        ),
    };
    DeviceError::new(trouble, &format!("the Coral stick at port {port} {what}"), fix)
}
