//! What is left to happen between the opening and the closing of a device.

use std::collections::VecDeque;
use std::fmt::Display;

use edgerun_edgetpu::UsbError;

use crate::trace::{Call, Record, Step};
use crate::{Difference, Summary};

pub(super) struct Script<'a> {
    /// Up to the `close` record, if there is one.
    pub(super) steps: VecDeque<Step>,
    /// The line that a step beyond the last would have.
    pub(super) end: usize,
    /// The first. From then on the device seems gone, which makes the driver return.
    pub(super) difference: Option<Difference>,
    /// Whether the trace is edgerun's own, which can hold failures and can stop anywhere.
    pub(super) is_own: bool,
    /// Whether it is from the first release, which had one deadline for a whole inference, and another sensor sequence.
    pub(super) is_format_2: bool,
    /// Whether the driver is in an inference, where waiting in vain is no part of the protocol.
    pub(super) is_inferring: bool,
    pub(super) summary: &'a mut Summary,
}

impl Script<'_> {
    pub(super) fn next(&self) -> Option<&Record> {
        self.steps.front().map(|step| &step.record)
    }

    pub(super) fn advance(&mut self) {
        self.steps.pop_front();
    }

    /// Whether the recording stops here, as it does when a program is killed.
    pub(super) fn is_cut_short(&self) -> bool {
        self.is_own && self.steps.is_empty()
    }

    /// The difference between the next step and what the driver did instead.
    pub(super) fn instead(&self, found: impl Display) -> Difference {
        match self.steps.front() {
            Some(step) => Difference::new(step.line, &step.record, found),
            None => Difference::new(self.end, "the end of the trace", found),
        }
    }

    /// Notes that the driver did not take the next step, and gives the error that stops it.
    pub(super) fn reject(&mut self, found: impl Display) -> UsbError {
        if !self.is_cut_short() {
            let difference = self.instead(found);
            self.difference.get_or_insert(difference);
        }
        UsbError::Gone
    }

    /// The same, for a detail of the next step.
    pub(super) fn reject_detail(&mut self, expected: impl Display, found: impl Display) -> UsbError {
        let difference = Difference { expected: expected.to_string(), ..self.instead(found) };
        self.difference.get_or_insert(difference);
        UsbError::Gone
    }

    /// Fails `call` if the driver has gone astray, or if the recorded one failed.
    pub(super) fn admit(&mut self, call: Call, endpoint: Option<u8>) -> Result<(), UsbError> {
        match self.next() {
            _ if self.difference.is_some() => Err(UsbError::Gone),
            Some(&Record::Failure { call: failed, endpoint: on, error }) if (failed, on) == (call, endpoint) => {
                self.advance();
                self.summary.failures += 1;
                Err(error.into())
            }
            _ => Ok(()),
        }
    }

    /// Whether the recorded driver gave up here with no call having failed, as its time was up.
    pub(super) fn has_run_out_of_time(&self) -> bool {
        self.is_own
            && match self.next() {
                Some(Record::Error { .. } | Record::Close) => true,
                Some(Record::InterruptIn { .. } | Record::Failure { call: Call::InterruptIn, .. }) => self.is_inferring,
                _ => false,
            }
    }

    /// [`admit`](Self::admit), for a message or a read of results.
    pub(super) fn admit_transfer(&mut self, call: Call, endpoint: Option<u8>) -> Result<(), UsbError> {
        self.admit(call, endpoint)?;
        if self.is_format_2 && self.is_inferring {
            // That driver queued each read later than today's does.
            self.admit(Call::Queue, endpoint)?;
            if self.has_run_out_of_time() {
                return Err(UsbError::Timeout);
            }
        }
        Ok(())
    }

    pub(super) fn verdict(&mut self) -> Result<(), Difference> {
        self.difference.take().map_or(Ok(()), Err)
    }

    /// The number of steps up to the end of the inference.
    pub(super) fn traffic_length(&self) -> usize {
        let is_traffic =
            |step: &&Step| matches!(step.record, Record::BulkOut(_) | Record::BulkIn(_) | Record::EventIn { .. });
        self.steps.iter().take_while(is_traffic).count()
    }

    /// Where among those the events are.
    pub(super) fn events(&self) -> impl Iterator<Item = usize> {
        (0..self.traffic_length()).filter(|&index| matches!(self.steps[index].record, Record::EventIn { .. }))
    }
}
