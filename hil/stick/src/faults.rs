//! Which transfer goes wrong, and how.

use std::collections::VecDeque;

/// What can go wrong with a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// The endpoint stalls. Unless it is the control endpoint, it stays halted until the host clears it.
    Stall,
    /// The transfer is not answered in time. One to the stick may have arrived, in part or whole. The data of a read
    /// turns up once the host has given up. It spares fault words, and what an abandoned run left: no host can tell
    /// those from an empty endpoint.
    Timeout,
    /// The awake chip takes and gives nothing more until it has been put to sleep. Registers still answer, unless more
    /// than 32 KiB get stuck on their way to it, which makes it a [`Wedge`](Self::Wedge).
    Hang,
    /// The transfer fails, though it may have arrived, in part or whole. The data of a read is lost.
    Io,
    /// A transfer from the stick ends early. That is harmless for output, and cuts anything else short.
    ShortPacket,
    /// A transfer from the stick ends without data. That is harmless but for a control transfer.
    ZeroLengthPacket,
    /// The stick loses power.
    Unplug,
    /// The open chip reports a thermal shutdown, and until it has slept either hangs or gives wrong answers.
    ThermalShutdown,
    /// The open chip reports that it is hot, and works on.
    ThermalWarning,
    /// The running stick answers nothing, not even a control transfer, until its port is reset.
    Wedge,
    /// Another program resets the port of the running stick, which ends all transfers and stops the chip.
    ResetByAnother,
    /// The stick loses power, and comes back at its [other port](crate::SimulatedStick::set_other_port).
    Move,
    /// The stick loses power, and once its firmware runs again it cannot be opened for 3 s.
    LatePermissions,
    /// Over 3 s of work the chip climbs to 90 °C, and reports nothing. Unless its clock is then lowered, the next
    /// inference gives a wrong answer.
    Overheating,
    /// The host stands still for 10 s after a transfer, as a suspended process does.
    Pause,
}

impl Fault {
    /// Every kind.
    pub const ALL: [Self; 15] = [
        Self::Stall,
        Self::Timeout,
        Self::Hang,
        Self::Io,
        Self::ShortPacket,
        Self::ZeroLengthPacket,
        Self::Unplug,
        Self::ThermalShutdown,
        Self::ThermalWarning,
        Self::Wedge,
        Self::ResetByAnother,
        Self::Move,
        Self::LatePermissions,
        Self::Overheating,
        Self::Pause,
    ];
}

pub(crate) struct Injector {
    /// Each with the transfers that it still lets pass.
    scheduled: VecDeque<(Fault, u64)>,
    kinds: Vec<Fault>,
    one_in: u64,
    pub(crate) random: fastrand::Rng,
}

impl Injector {
    pub(crate) fn new() -> Self {
        Self { scheduled: VecDeque::new(), kinds: Vec::new(), one_in: 1, random: fastrand::Rng::with_seed(0) }
    }

    pub(crate) fn schedule(&mut self, fault: Fault, after: u64) {
        self.scheduled.push_back((fault, after));
    }

    pub(crate) fn randomize(&mut self, seed: u64, one_in: u64, kinds: &[Fault]) {
        assert!(one_in > 0, "one transfer in none cannot fail");
        (self.random, self.one_in, self.kinds) = (fastrand::Rng::with_seed(seed), one_in, kinds.to_vec());
    }

    /// The fault of the next transfer, among those that `can_strike` it.
    pub(crate) fn draw(&mut self, can_strike: impl Fn(Fault) -> bool) -> Option<Fault> {
        match self.scheduled.front_mut() {
            Some((_, after @ 1..)) => *after -= 1,
            Some(&mut (fault, 0)) if can_strike(fault) => return self.scheduled.pop_front().map(|_| fault),
            _ => {}
        }
        if self.kinds.is_empty() || self.random.u64(..self.one_in) != 0 {
            return None;
        }
        self.random.choice(&self.kinds).copied().filter(|&fault| can_strike(fault))
    }
}
