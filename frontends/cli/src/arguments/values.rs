//! Parsers for the values of options.

use std::time::Duration;

use edgerun::{Device, UnknownDevice};
use edgerun_tasks::{TaskChoice, UnknownTask};

/// An empty name is what a shell makes of a variable that is set to nothing.
pub fn device(name: &str) -> Result<Device, UnknownDevice> {
    if name.is_empty() { Ok(Device::Auto) } else { name.parse() }
}

pub fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("a positive number of seconds is needed")
}

pub fn finite_number(text: &str) -> Result<f32, &'static str> {
    text.trim().parse().ok().filter(|number: &f32| number.is_finite()).ok_or("a number is needed, such as 0.5")
}

pub fn task(name: &str) -> Result<TaskChoice, String> {
    name.parse().map_err(|error: UnknownTask| format!("{error}; raw gives the tensors"))
}

pub fn share(text: &str) -> Result<f32, &'static str> {
    finite_number(text)
        .and_then(|share| if (0.0..=1.0).contains(&share) { Ok(share) } else { Err("it must be from 0 to 1") })
}
