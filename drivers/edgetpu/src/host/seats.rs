//! Where each stick that this process uses is now.
//!
//! A stick has no serial number, so it is known by its port. But it can come back at another: a virtual machine gives each
//! of its USB identities a port, and a link that falls back to USB 2 is on another bus. So a stick that newly appears
//! while one of ours is gone is taken for that one, unless the user named the port.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::vec::Vec;

use edgerun_session::PortPath;

use super::Attachment;
use super::stick::{OpenStick, lock};

/// A new stick is left alone for this long, as it may be one that another process is waiting for. That one looks at least
/// twice a second.
const GRACE: Duration = Duration::from_millis(1500);

/// The place of one stick that is in use, or is being opened.
pub(super) struct Seat {
    /// A child of `fork` inherits the seat, and the stick's handle, but must not use them.
    process: u32,
    first_port: PortPath,
    place: Mutex<Place>,
    /// Locked while the stick is opened or closed, so that neither meets the other half-way and finds it busy.
    pub(super) stick: Mutex<Weak<OpenStick>>,
}

struct Place {
    port: PortPath,
    /// Where it was before it was followed, until it has been opened at the new port.
    previous: Option<PortPath>,
    /// The ports that had other sticks when it was last seen.
    neighbours: Vec<PortPath>,
    /// The port of a new stick that may be this one, and since when it has been there.
    candidate: Option<(PortPath, Duration)>,
    /// The users who asked for it by its port.
    named_by: usize,
    /// Whether it is getting its firmware, and so may be off the bus.
    is_booting: bool,
}

impl Place {
    fn move_to(&mut self, port: PortPath) {
        tracing::info!("the Coral stick of port {} is now at port {port}", self.port);
        self.previous = Some(std::mem::replace(&mut self.port, port));
        self.candidate = None;
    }
}

impl Seat {
    pub(super) fn port(&self) -> PortPath {
        // In a child, the lock stays taken for good if another thread had it at the fork.
        match self.is_inherited() {
            true => self.place.try_lock().map_or(self.first_port, |place| place.port),
            false => lock(&self.place).port,
        }
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub(super) fn is_booting(&self) -> bool {
        !self.is_inherited() && lock(&self.place).is_booting
    }

    pub(super) fn set_booting(&self, is_booting: bool) {
        lock(&self.place).is_booting = is_booting;
    }

    pub(super) fn drop_name(&self) {
        lock(&self.place).named_by -= 1;
    }

    /// The stick at its port has been opened, and so is ours.
    pub(super) fn confirm(&self) {
        lock(&self.place).previous = None;
    }

    /// The stick at its port is another program's. If it was followed there, this undoes that, and says so.
    pub(super) fn take_back(&self) -> bool {
        let place = &mut *lock(&self.place);
        let Some(previous) = place.previous.take() else { return false };
        place.neighbours.push(std::mem::replace(&mut place.port, previous));
        true
    }
}

#[derive(Default)]
pub(super) struct Seats {
    seats: Vec<Weak<Seat>>,
    /// The ports that had a stick at the last look.
    attached: Vec<PortPath>,
}

impl Seats {
    pub(super) fn in_use(&mut self) -> Vec<Arc<Seat>> {
        self.seats.retain(|seat| seat.strong_count() > 0);
        self.seats.iter().filter_map(Weak::upgrade).collect()
    }

    /// The seat for `port`. If that `is_named`, it stays there until [`Seat::drop_name`].
    pub(super) fn take(&mut self, port: PortPath, is_named: bool) -> Arc<Seat> {
        let seats = self.in_use();
        // This process is about to open that stick anyway, so a seat that awaits it need wait no longer.
        let follows = |seat: &&Arc<Seat>| {
            let place = &mut *lock(&seat.place);
            let is_awaited = place.candidate.is_some_and(|(candidate, _)| candidate == port) && place.named_by == 0;
            is_awaited.then(|| place.move_to(port)).is_some()
        };
        let there = seats.iter().find(|seat| seat.port() == port);
        let there = there.or_else(|| seats.iter().filter(|seat| !seat.is_inherited()).find(follows));
        let seat = there.cloned().unwrap_or_else(|| {
            let neighbours = self.others_than(port);
            let place = Place { port, previous: None, neighbours, candidate: None, named_by: 0, is_booting: false };
            let seat = Arc::new(Seat {
                process: std::process::id(),
                first_port: port,
                place: Mutex::new(place),
                stick: Mutex::default(),
            });
            self.seats.push(Arc::downgrade(&seat));
            seat
        });
        if is_named && !seat.is_inherited() {
            lock(&seat.place).named_by += 1;
        }
        seat
    }

    fn others_than(&self, port: PortPath) -> Vec<PortPath> {
        self.attached.iter().copied().filter(|&other| other != port).collect()
    }

    /// Moves each seat whose stick has come back elsewhere.
    pub(super) fn follow(&mut self, attached: &[Attachment], now: Duration) {
        self.attached = attached.iter().map(|found| found.port).collect();
        let mut seats = self.in_use();
        seats.retain(|seat| !seat.is_inherited());
        let mut taken = Vec::from_iter(seats.iter().map(|seat| seat.port()));
        for seat in seats {
            let place = &mut *lock(&seat.place);
            let is_new = |port: &PortPath| !place.neighbours.contains(port) && !taken.contains(port);
            let newcomer = self.attached.iter().copied().find(is_new).filter(|_| place.named_by == 0);
            if self.attached.contains(&place.port) {
                place.neighbours = self.others_than(place.port);
                place.candidate = None;
                continue;
            }
            let known = place.candidate.filter(|&(port, _)| Some(port) == newcomer);
            place.candidate = known.or(newcomer.map(|port| (port, now)));
            if let Some((port, _)) = place.candidate.filter(|&(_, since)| now >= since + GRACE) {
                place.move_to(port);
                taken.push(port);
            }
        }
    }
}
