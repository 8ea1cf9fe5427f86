//! A stick whose firmware is running.

mod cache;
mod faults;
mod heat;
mod power;
mod reads;
mod registers;
mod tensors;
mod walk;

use core::time::Duration;

use cache::Cache;
pub use cache::Owner;
pub use faults::Faults;
pub use heat::ClockChange;
use heat::Thermostat;
pub use power::{Clock, UnknownClock};
use reads::Reads;
use registers::Registers;
pub(crate) use tensors::Layout;
pub use tensors::Tensors;
use walk::{Walk, Wire};

use crate::error::Doing;
use crate::transport::Deadline;
use crate::{Error, Inbound, Link, Package, Transport, UsbError};

/// How long an endpoint must be silent to count as empty.
const SILENCE: Duration = Duration::from_millis(10);
/// The least time that clearing the endpoints gets, however short the limit for an inference.
const CLEARING_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const INTERFACE: u8 = 0;

/// How a [`Chip`] is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The clock.
    pub clock: Clock,
    /// How long an inference may go without progress, as while the chip computes.
    pub timeout: Duration,
    /// What is known of the stick's last use.
    pub past: Past,
}

/// What a stick went through before it is opened, which decides whether its endpoints are cleared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Past {
    /// Nothing is known. A chip that is asleep was closed in good order.
    #[default]
    Unknown,
    /// Its firmware has only just started, so nothing can be waiting.
    JustBooted,
    /// It failed. An opening that failed in turn can have left it asleep with an answer still waiting.
    Failed,
}

impl Default for Settings {
    fn default() -> Self {
        Self { clock: Clock::default(), timeout: Duration::from_secs(5), past: Past::Unknown }
    }
}

/// An awake chip. After any error from the stick it refuses further work: drop it, and open another.
pub struct Chip<T: Transport> {
    transport: T,
    timeout: Duration,
    cache: Cache,
    /// Since they were last taken.
    faults: Faults,
    reads: Reads,
    thermostat: Thermostat,
    has_failed: bool,
}

impl<T: Transport> Chip<T> {
    /// Claims the stick and wakes it. One that another program has is left untouched.
    pub fn open(mut transport: T, settings: Settings) -> Result<Self, Error> {
        if transport.link() == Link::Usb1 {
            return Err(Error::TooSlow);
        }
        transport.claim(INTERFACE).doing("claiming the stick")?;
        let mut was_in_use = false;
        power::open(&mut Registers(&mut transport), settings.clock, |transport| {
            was_in_use = settings.past != Past::JustBooted;
            if was_in_use { drain(transport, &Inbound::ALL, settings.timeout) } else { Ok(()) }
        })?;
        if was_in_use || settings.past == Past::Failed {
            // A program that was still computing can have delivered more before sleep stopped it. A fault would be new.
            drain(&mut transport, &[Inbound::Data, Inbound::Events], settings.timeout)?;
        }
        faults::listen(&mut transport)?;
        Ok(Self {
            transport,
            timeout: settings.timeout,
            cache: Cache::default(),
            faults: Faults::default(),
            reads: Reads::default(),
            thermostat: Thermostat::new(settings.clock),
            has_failed: false,
        })
    }

    /// The speed of its connection.
    pub fn link(&self) -> Link {
        self.transport.link()
    }

    /// The transport.
    pub fn transport_mut(&mut self) -> &mut T {
        &mut self.transport
    }

    /// The time on its transport's clock.
    #[cfg(feature = "std")]
    pub(crate) fn now(&self) -> Duration {
        self.transport.now()
    }

    /// Whether an error has put it out of use.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    fn guarded<R>(&mut self, work: impl FnOnce(&mut Self) -> Result<R, Error>) -> Result<R, Error> {
        if self.has_failed {
            return Err(Error::NeedsOpening);
        }
        let outcome = work(self);
        if outcome.is_err() {
            self.has_failed = true;
            self.transport.cancel();
        }
        outcome
    }

    /// Runs a package that has passed [`Package::check`], loading its weights first unless they are on the chip. It
    /// allocates nothing. After an error the outputs are unspecified.
    pub fn invoke(&mut self, package: &Package, owner: Owner, tensors: &mut Tensors) -> Result<(), Error> {
        let layout = Layout::of(&package.main)?;
        for item in 0..layout.batch_size(&package.main, tensors)? {
            layout.stage_inputs(&package.main, tensors, item)?;
            self.guarded(|chip| {
                // A reset of the port has stopped the core and ended the read for faults. A message would now clog the stick.
                chip.check_faults(Duration::ZERO)?;
                let outcome = chip.run(package, owner, &layout, tensors, item);
                // A fault spoils even a run that finished, and explains one that did not.
                match (outcome, chip.check_faults(Duration::ZERO)) {
                    (_, Err(fault @ (Error::Overheated | Error::Fault { .. }))) => Err(fault),
                    (outcome, checked) => outcome.and(checked),
                }
            })?;
            layout.collect_outputs(&package.main, tensors, item)?;
        }
        Ok(())
    }

    fn run(
        &mut self,
        package: &Package,
        owner: Owner,
        layout: &Layout,
        tensors: &mut Tensors,
        item: usize,
    ) -> Result<(), Error> {
        let wire = Wire::new(&mut self.transport, &mut self.reads, self.timeout);
        let mut walk = Walk { wire, layout, tensors, item };
        let is_loaded = self.cache.switch_to(package.main.token(), owner);
        if let Some(caching) = package.caching.filter(|_| !is_loaded) {
            walk.run(&caching)?;
            self.cache.add(owner);
        }
        walk.run(&package.main)
    }

    fn check_faults(&mut self, wait: Duration) -> Result<(), Error> {
        let new = faults::service(&mut self.transport, wait)?;
        self.faults = self.faults.and(new);
        new.as_error()
    }

    /// Acknowledges a fault that the chip reports within `wait`, and returns all since the last call. Unlike a fault
    /// during an inference, one that is met here spoils nothing, and only makes the weights load again.
    pub fn take_faults(&mut self, wait: Duration) -> Result<Faults, Error> {
        let new = self.guarded(|chip| faults::service(&mut chip.transport, wait))?;
        if new.as_error().is_err() {
            self.cache = Cache::default();
        }
        Ok(core::mem::take(&mut self.faults).and(new))
    }

    /// Whether the chip has warned of its temperature during an inference since the last call. It uses no USB.
    pub fn take_thermal_warning(&mut self) -> bool {
        core::mem::take(&mut self.faults).is_thermal_warning()
    }

    /// The chip's temperature in °C. The first call switches the sensor on, and waits up to 120 ms for it.
    pub fn temperature(&mut self) -> Result<f32, Error> {
        self.guarded(|chip| chip.thermostat.measure(&mut Registers(&mut chip.transport)))?.ok_or(Error::NoTemperature)
    }

    /// Halves the core's clock at each of 85, 90 and 95 °C, and raises it again once the chip is 5 °C cooler. Call it every
    /// few seconds while the chip is at work.
    pub fn regulate_heat(&mut self) -> Result<Option<ClockChange>, Error> {
        self.guarded(|chip| chip.thermostat.regulate(&mut Registers(&mut chip.transport)))
    }

    /// Puts the chip to sleep and releases it. The firmware stays loaded.
    pub fn close(mut self) -> Result<(), Error> {
        self.guarded(|chip| {
            chip.transport.cancel();
            power::close(&mut Registers(&mut chip.transport))?;
            chip.transport.release(INTERFACE).doing("releasing the stick")
        })
    }
}

/// Reads away whatever an interrupted run left on the endpoints, which would otherwise pass for the next one's.
fn drain(transport: &mut impl Transport, endpoints: &[Inbound], timeout: Duration) -> Result<(), Error> {
    const DOING: &str = "clearing what an earlier run left";
    let deadline = Deadline::after(transport, timeout.max(CLEARING_TIMEOUT));
    for &endpoint in endpoints {
        loop {
            deadline.remaining(transport).doing(DOING)?;
            transport.queue(endpoint, [1024, 16, 4][endpoint.index()]).doing(DOING)?;
            match transport.receive(endpoint, SILENCE) {
                Ok(_) => {}
                Err(UsbError::Timeout) => break,
                Err(other) => return Err(other).doing(DOING),
            }
        }
    }
    transport.cancel();
    Ok(())
}
