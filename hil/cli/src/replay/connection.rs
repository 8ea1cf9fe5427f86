//! Asks of the driver what the recorded one was asked, from each opening of a device to its closing.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use edgerun_edgetpu::host::Stage;
use edgerun_edgetpu::{Chip, Error, Link, Past, Settings, Transport, boot};

use super::first_sensor::FirstSensor;
use super::models::Models;
use super::player::{Player, Wire};
use super::residency::Residency;
use super::script::Script;
use super::{firmware, inference};
use crate::trace::{Call, Phase, Record, Setup, Step};
use crate::{Difference, Summary};

pub(super) struct Director<'a> {
    pub(super) is_format_2: bool,
    pub(super) libedgetpu: Option<&'a Setup>,
    pub(super) models: &'a Models,
    pub(super) firmware: Option<&'a [u8]>,
    pub(super) line_count: usize,
    pub(super) summary: Summary,
}

impl Director<'_> {
    pub(super) fn play_stick(&mut self, steps: Vec<Step>) -> Result<(), Difference> {
        let (mut rest, mut is_fresh) = (VecDeque::from(steps), false);
        while let Some(first) = rest.pop_front() {
            let Record::Open { vid, pid, speed, clock, after_failure } = first.record else {
                return Err(Difference::new(first.line, first.record, "no open device"));
            };
            let close = rest.iter().position(|step| matches!(step.record, Record::Close));
            let steps: VecDeque<_> = rest.drain(..close.map_or(rest.len(), |index| index + 1)).collect();
            if self.libedgetpu.is_some() && close.is_some() && is_probe(&steps) {
                continue;
            }
            let link = speed.or(self.libedgetpu.map(|setup| setup.speed)).map_or(Link::Usb3, Link::from);
            let clock = clock.map(|name| name.0).or(self.libedgetpu.map(Setup::clock)).unwrap_or_default();
            // On USB 2 the chip ends a transfer after every chunk.
            let longest = if link == Link::Usb3 { usize::MAX } else { 256 };
            let piece = self.libedgetpu.and_then(|setup| setup.piece).map_or(longest, |piece| longest.min(piece.get()));
            let wire = Wire { link, piece, checks_firmware: self.firmware.is_some() };
            let past = match after_failure {
                Some(true) => Past::Failed,
                _ if is_fresh && !drains(&steps) => Past::JustBooted,
                _ => Past::Unknown,
            };
            let settings = Settings { clock, past, ..Settings::default() };
            let script = RefCell::new(Script {
                steps,
                end: self.line_count + 1,
                difference: None,
                is_own: self.libedgetpu.is_none(),
                is_format_2: self.is_format_2,
                is_inferring: false,
                summary: &mut self.summary,
            });
            if matches!(script.borrow().next(), Some(Record::Phase { name: Phase::Reset })) {
                play_reset(&script, wire)?;
            } else if (vid, pid) == Stage::Bootloader.ids() {
                play_bootloader(&script, wire, self.firmware)?;
                is_fresh = true;
            } else if let Some(chip) = settle(&script, Chip::open(Player::new(&script, wire), settings))? {
                play_chip(&script, wire, chip, self.models)?;
                is_fresh = false;
            }
            let script = script.into_inner();
            match script.next() {
                Some(Record::Close) => {}
                None if script.is_own => script.summary.is_cut_short = true,
                _ => return Err(script.instead(Record::Close)),
            }
        }
        Ok(())
    }
}

/// Whether this is the extra opening in which libedgetpu only looks at the device and resets it.
fn is_probe(steps: &VecDeque<Step>) -> bool {
    steps.iter().all(|step| match &step.record {
        Record::Control(transfer) => transfer.reads_device_descriptor(),
        other => matches!(other, Record::Reset { .. } | Record::Close),
    })
}

/// Whether the opening reads leftovers away. A stick that came back late was not known to have just booted.
fn drains(steps: &VecDeque<Step>) -> bool {
    let next = steps.iter().find(|step| !matches!(step.record, Record::Claim { .. } | Record::Control(_)));
    next.is_some_and(|step| match step.record {
        Record::Failure { call: Call::BulkIn | Call::Queue, endpoint, .. } => endpoint == Some(0x81),
        ref other => matches!(other, Record::BulkIn(_)),
    })
}

/// Judges a call of the driver. It may give up only where edgerun's recorded one did, which then closed the device.
fn settle<T>(script: &RefCell<Script>, outcome: Result<T, Error>) -> Result<Option<T>, Difference> {
    let mut script = script.borrow_mut();
    script.verdict()?;
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(_) if script.is_own && matches!(script.next(), None | Some(Record::Close)) => Ok(None),
        Err(error) => Err(script.instead(format!("the driver gives up: {error}"))),
    }
}

/// An opening in which the port is only reset.
fn play_reset(script: &RefCell<Script>, wire: Wire) -> Result<(), Difference> {
    script.borrow_mut().advance();
    let mut player = Player::new(script, wire);
    // The trace says how each came out.
    let _ = player.claim(0).and_then(|()| player.reset());
    script.borrow_mut().verdict()
}

fn play_bootloader(script: &RefCell<Script>, wire: Wire, real: Option<&[u8]>) -> Result<(), Difference> {
    let mut ahead = script.borrow_mut();
    // The recorded driver found no firmware.
    if ahead.is_own && matches!(ahead.next(), Some(Record::Close)) {
        return Ok(());
    }
    let image = real.map_or_else(|| firmware::stand_in(&ahead), Vec::from);
    ahead.summary.used_stand_in = real.is_none();
    let total = firmware::take_totals(&mut ahead, &image, real.is_some());
    drop(ahead);
    let blocks = settle(script, boot(&mut Player::new(script, wire), &image)).err();
    blocks.into_iter().chain(total).min_by_key(|difference| difference.line).map_or(Ok(()), Err)
}

fn play_chip(script: &RefCell<Script>, wire: Wire, mut chip: Chip<Player>, models: &Models) -> Result<(), Difference> {
    let mut residency = Residency::default();
    let mut first_sensor = FirstSensor::default();
    while !chip.has_failed() {
        let Some(step) = script.borrow().steps.front().cloned() else { break };
        match step.record {
            Record::Invoke(invoke) => {
                script.borrow_mut().advance();
                inference::play(script, &mut chip, &mut residency, models, step.line, &invoke)?;
            }
            Record::Phase { name: Phase::Interrupt } => script.borrow_mut().advance(),
            Record::InterruptIn { .. } => {
                let faults = settle(script, chip.take_faults(Duration::from_secs(1)))?;
                if script.borrow().steps.front().is_some_and(|next| next.line == step.line) {
                    return Err(script.borrow().instead("no read on that endpoint"));
                }
                if faults.is_some_and(|faults| faults.as_error().is_err()) {
                    residency.spoil();
                }
            }
            Record::Phase { name: Phase::Temperature } => {
                script.borrow_mut().advance();
                if !script.borrow().is_format_2 {
                    let reading = chip.temperature();
                    settle(script, if reading == Err(Error::NoTemperature) { Ok(0.0) } else { reading })?;
                } else {
                    let reading = first_sensor.read(&mut Player::new(script, wire));
                    let reading = reading.map_err(|cause| Error::Usb { doing: "reading the temperature", cause });
                    if settle(script, reading)?.is_none() {
                        break;
                    }
                }
            }
            Record::Phase { name: Phase::Heat } => {
                script.borrow_mut().advance();
                settle(script, chip.regulate_heat())?;
            }
            Record::Phase { name: Phase::Close } => {
                script.borrow_mut().advance();
                return settle(script, chip.close()).map(drop);
            }
            _ => return Err(script.borrow().instead("a driver that is idle, with the chip awake")),
        }
    }
    Ok(())
}
