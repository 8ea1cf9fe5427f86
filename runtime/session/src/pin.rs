//! Operators that the caller has put on a device.

use std::fmt;
use std::str::FromStr;

use crate::{Device, Error, Options};

/// Some operators of the main graph, and their device. It parses from, and prints as, an item of `--place`: `7=cuda`,
/// `0..40=cuda` with both ends included, `41..=cpu`, or `SOFTMAX=cpu`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin {
    operators: Operators,
    pub(crate) device: Device,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Operators {
    Range(usize, Option<usize>),
    Named(String),
}

impl Pin {
    pub(crate) fn covers(&self, index: usize, op: &str) -> bool {
        match &self.operators {
            Operators::Range(first, last) => *first <= index && last.is_none_or(|last| index <= last),
            Operators::Named(name) => name.eq_ignore_ascii_case(op),
        }
    }
}

/// Checks that no pin of `options` names a device that takes only whole models.
pub(crate) fn check_devices(options: &Options) -> Result<(), Error> {
    for pin in options.pins.iter().filter(|pin| !pin.device.is_cpu()) {
        if options.is_accelerator(&pin.device) || pin.device.is_remote() || options.takes_whole_models(&pin.device) {
            return Err(Error::Pin { pin: pin.clone(), reason: format!("{} runs only whole models", pin.device) });
        }
    }
    Ok(())
}

impl fmt::Display for Pin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.operators {
            Operators::Range(first, Some(last)) if first == last => write!(formatter, "{first}"),
            Operators::Range(first, Some(last)) => write!(formatter, "{first}..{last}"),
            Operators::Range(first, None) => write!(formatter, "{first}.."),
            Operators::Named(name) => formatter.write_str(name),
        }?;
        write!(formatter, "={}", self.device)
    }
}

/// Text that is no [`Pin`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadPin(String);

impl FromStr for Pin {
    type Err = BadPin;

    fn from_str(text: &str) -> Result<Self, BadPin> {
        let malformed =
            || BadPin(format!("{:?} is not of the form 7=cuda, 0..40=cuda, 41..=cpu or SOFTMAX=cpu", text.trim()));
        let (operators, device) = match text.split_once('=').ok_or_else(malformed)? {
            // Rust's way to write a range that includes its end.
            (start, rest)
                if start.ends_with("..")
                    && let Some((end, device)) = rest.split_once('=') =>
            {
                (format!("{start}{end}"), device)
            }
            (operators, device) => (operators.to_owned(), device),
        };
        let number = |text: &str| {
            Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose().map_err(|_| malformed())
        };
        let operators = match operators.trim() {
            name if name.starts_with(|first: char| first.is_ascii_alphabetic()) => Operators::Named(name.into()),
            range if let Some((first, last)) = range.split_once("..") => {
                Operators::Range(number(first)?.unwrap_or(0), number(last)?)
            }
            one => number(one)?.map(|index| Operators::Range(index, Some(index))).ok_or_else(malformed)?,
        };
        if matches!(operators, Operators::Range(first, Some(last)) if last < first) {
            return Err(BadPin(format!("the range in {:?} ends before it starts", text.trim())));
        }
        match device.parse::<Device>().map_err(|unknown| BadPin(unknown.to_string()))? {
            // What a custom device takes is known only once the options have its back end.
            device @ (Device::Cpu | Device::CpuReference | Device::Cuda(_) | Device::Xla(_) | Device::Custom(_)) => {
                Ok(Self { operators, device })
            }
            device => Err(BadPin(format!("single operators can go to cpu, cuda and xla, but not to {device}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pins_are_read_as_people_write_them() {
        let same = ["7=cuda", "0..40=cuda:1", "41..=cpu", "SOFTMAX=xla:cpu"].map(|text| (text, text));
        for (text, plain) in same.into_iter().chain([
            (" ..3 = CPU ", "0..3=cpu"),
            ("0..=40=cuda", "0..40=cuda"),
            ("2 .. 2=cpu", "2=cpu"),
        ]) {
            assert_eq!(text.parse::<Pin>().unwrap().to_string(), plain);
        }
        for text in
            ["", "cuda", "=cuda", "3=", "0-4=cpu", "-1=cpu", "4..2=cpu", "1...3=cpu", "1=litert", "1=auto", "1=edgetpu"]
        {
            assert!(text.parse::<Pin>().is_err(), "{text}");
        }
    }

    #[test]
    fn both_ends_of_a_range_are_covered() {
        let pin: Pin = "2..4=cpu".parse().unwrap();
        assert_eq!(Vec::from_iter((0..7).filter(|&index| pin.covers(index, "ADD"))), [2, 3, 4]);
    }
}
