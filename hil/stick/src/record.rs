//! What a stick has seen.

use std::time::Duration;

use crate::Fault;

/// Something that a driver must never do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// A message began while a program's output was unread. The stick then answers nothing until it is unplugged.
    MessageBeforeOutputWasRead,
    /// A program began with more unread events than the one that the previous program may leave.
    EventsPiledUp,
    /// The chip was put to sleep with data or events unread. They stay, and pass for the next run's.
    SleptUndrained,
    /// This register of the compute core was touched before the chip was awake.
    CoreRegisterWhileAsleep(u32),
    /// This register does not exist, or has another width.
    BadRegister(u32),
    /// This register of the tiles was written before their selection had been read back.
    TilesNotSelected(u32),
    /// A message came while the chip was asleep or halted.
    MessageWhileNotRunning,
    /// A message came while this register did not suit the link or the firmware.
    Misconfigured(u32),
    /// A header was cut short, or its reserved bytes were not zero.
    BadHeader,
    /// A message had a tag or a length that the program does not take at this point.
    #[allow(missing_docs, reason = "they are the header's fields")]
    UnexpectedMessage { tag: u8, length: usize },
    /// A transfer went on past the end of its message.
    TransferPastMessage,
    /// Instructions or parameters were not those of any model that the bus has learnt.
    UnknownProgram,
    /// A program ran without its cached weights. Its answer is wrong.
    WeightsMissing,
    /// A read had no room for the packet that came.
    ReadTooSmall,
    /// More reads were queued than a transport must take, or one was awaited that was never queued.
    BadQueue,
    /// A control request that the stick does not know in its present stage.
    UnknownRequest,
    /// The trim fields of the temperature sensor were changed.
    SensorTrimChanged,
    /// A DFU request came out of order, or the image had the wrong length.
    BadDownload,
    /// The stick was used without being claimed.
    Unclaimed,
    /// The port was reset while another program had claimed the stick.
    ResetUnderAnother,
    /// A blocking transfer was given a time-out of zero, which libusb takes to mean for ever.
    NoDeadline,
}

/// Totals since the stick was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Control transfers, bulk-out transfers, and reads that there was something for.
    pub transfers: u64,
    /// Times that the bootloader started the firmware.
    pub boots: u64,
    /// Port resets, those that end a download included.
    pub resets: u64,
    /// Times that the chip was woken.
    pub wakes: u64,
    /// Programs that loaded weights, run to their end.
    pub weight_loads: u64,
    /// Other programs run to their end.
    pub inferences: u64,
    /// The time that connections spent in `Transport::pause`.
    pub paused: Duration,
    /// The time that connections spent on transfers that timed out.
    pub timed_out: Duration,
    /// Port resets by another program, which `resets` leaves out.
    pub foreign_resets: u64,
    /// The time that connections spent waiting for transfers that were answered.
    pub waited: Duration,
    pub(crate) injected: [u64; Fault::ALL.len()],
}

impl Counters {
    /// How often `fault` has struck.
    pub fn injected(&self, fault: Fault) -> u64 {
        self.injected[fault as usize]
    }

    /// How many faults have struck.
    pub fn faults(&self) -> u64 {
        self.injected.iter().sum()
    }
}

#[derive(Default)]
pub(crate) struct Record {
    pub(crate) counters: Counters,
    pub(crate) violations: Vec<Violation>,
}

impl Record {
    pub(crate) fn flag(&mut self, violation: Violation) {
        // A driver that is stuck in a loop must not use up the memory.
        if self.violations.len() < 1000 {
            self.violations.push(violation);
        }
    }
}
