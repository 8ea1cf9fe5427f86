//! Reads that are queued ahead. rusb's own transfers all block, so these go through libusb's C interface.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};
use std::vec::Vec;

use rusb::ffi::{self, constants};
use rusb::{Context, DeviceHandle, UsbContext};

use crate::{Inbound, MAX_QUEUED, UsbError};

/// How long the kernel gets to give cancelled transfers back.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

/// A transfer and its buffer, used again and again. While it is in flight, libusb has both, and the flag.
struct Read {
    transfer: NonNull<ffi::libusb_transfer>,
    buffer: Vec<u8>,
    is_done: Arc<AtomicI32>,
}

// SAFETY: libusb's transfers may be used from any thread, and a `Read` is the only owner of its own.
unsafe impl Send for Read {}

extern "system" fn mark_done(transfer: *mut ffi::libusb_transfer) {
    // SAFETY: libusb passes a transfer that `Read::submit` filled, whose flag lives for as long as it is in flight.
    unsafe { &*(*transfer).user_data.cast::<AtomicI32>() }.store(1, Ordering::SeqCst);
}

impl Read {
    fn new() -> Result<Self, UsbError> {
        // SAFETY: it has no conditions, and returns null if there is no memory.
        let transfer = NonNull::new(unsafe { ffi::libusb_alloc_transfer(0) }).ok_or(UsbError::Io)?;
        Ok(Self { transfer, buffer: Vec::new(), is_done: Arc::new(AtomicI32::new(1)) })
    }

    fn is_done(&self) -> bool {
        self.is_done.load(Ordering::SeqCst) == 1
    }

    /// The caller keeps `handle` open until the read is done.
    fn submit(&mut self, handle: &DeviceHandle<Context>, endpoint: Inbound, length: usize) -> Result<(), UsbError> {
        assert!(self.is_done());
        let size = c_int::try_from(length).map_err(|_| UsbError::Io)?;
        self.buffer.resize(length.max(self.buffer.len()), 0);
        let fill = if endpoint == Inbound::Faults {
            ffi::libusb_fill_interrupt_transfer
        } else {
            ffi::libusb_fill_bulk_transfer
        };
        self.is_done.store(0, Ordering::SeqCst);
        // SAFETY: the transfer is not in flight. The buffer has `length` bytes, and neither it nor the flag is touched,
        // moved or freed before the flag is set: see `bytes` and `drop`.
        let status = unsafe {
            fill(
                self.transfer.as_ptr(),
                handle.as_raw(),
                endpoint as u8,
                self.buffer.as_mut_ptr(),
                size,
                mark_done,
                self.is_done.as_ptr().cast(),
                0,
            );
            ffi::libusb_submit_transfer(self.transfer.as_ptr())
        };
        if status == 0 {
            return Ok(());
        }
        self.is_done.store(1, Ordering::SeqCst);
        Err(if status == constants::LIBUSB_ERROR_NO_DEVICE { UsbError::Gone } else { UsbError::Io })
    }

    /// Handles the context's events until the read is done, at least once, and tells whether it is.
    fn wait(&self, context: &Context, timeout: Duration) -> bool {
        let start = Instant::now();
        while !self.is_done() {
            let left = timeout.saturating_sub(start.elapsed()).min(Duration::from_secs(1));
            let wait = libc::timeval { tv_sec: left.as_secs() as _, tv_usec: left.subsec_micros() as _ };
            // SAFETY: the context is alive, and the flag is an `int` that only libusb's callbacks write meanwhile.
            unsafe { ffi::libusb_handle_events_timeout_completed(context.as_raw(), &wait, self.is_done.as_ptr()) };
            if left.is_zero() {
                break;
            }
        }
        self.is_done()
    }

    fn bytes(&self) -> Result<&[u8], UsbError> {
        assert!(self.is_done());
        // SAFETY: the transfer is not in flight, so libusb is not writing to it.
        let transfer = unsafe { self.transfer.as_ref() };
        match transfer.status {
            constants::LIBUSB_TRANSFER_COMPLETED => {
                self.buffer.get(..transfer.actual_length as usize).ok_or(UsbError::Overflow)
            }
            constants::LIBUSB_TRANSFER_STALL => Err(UsbError::Stall),
            constants::LIBUSB_TRANSFER_NO_DEVICE => Err(UsbError::Gone),
            constants::LIBUSB_TRANSFER_OVERFLOW => Err(UsbError::Overflow),
            _ => Err(UsbError::Io),
        }
    }
}

impl Drop for Read {
    fn drop(&mut self) {
        if self.is_done() {
            // SAFETY: the transfer came from `libusb_alloc_transfer`, is not in flight, and is freed only here.
            unsafe { ffi::libusb_free_transfer(self.transfer.as_ptr()) };
        } else {
            // libusb may still write to them.
            std::mem::forget((std::mem::take(&mut self.buffer), Arc::clone(&self.is_done)));
        }
    }
}

/// An open device and its reads. After the first inference it allocates nothing.
pub(super) struct Reads {
    handle: ManuallyDrop<DeviceHandle<Context>>,
    queued: [VecDeque<Read>; 3],
    /// The last to finish is used first, so that one buffer grows and the rest stay small.
    idle: [Vec<Read>; 3],
    /// The endpoints that have stalled. Each refuses every transfer, even of the next program, until it is cleared.
    halted: Vec<u8>,
    /// Whether a transfer was never given back, so that closing the device under it is not safe.
    has_lost_one: bool,
}

impl Reads {
    pub(super) fn new(handle: DeviceHandle<Context>) -> Self {
        let (queued, idle) =
            ([(); 3].map(|()| VecDeque::with_capacity(MAX_QUEUED)), [(); 3].map(|()| Vec::with_capacity(MAX_QUEUED)));
        Self { handle: ManuallyDrop::new(handle), queued, idle, halted: Vec::new(), has_lost_one: false }
    }

    pub(super) fn handle(&self) -> &DeviceHandle<Context> {
        &self.handle
    }

    pub(super) fn queue(&mut self, endpoint: Inbound, length: usize) -> Result<(), UsbError> {
        let mut read = self.idle[endpoint.index()].pop().map_or_else(Read::new, Ok)?;
        read.submit(&self.handle, endpoint, length)?;
        self.queued[endpoint.index()].push_back(read);
        Ok(())
    }

    pub(super) fn receive(&mut self, endpoint: Inbound, timeout: Duration) -> Result<&[u8], UsbError> {
        let done = self.queued[endpoint.index()].pop_front_if(|read| read.wait(self.handle.context(), timeout));
        let bytes = self.idle[endpoint.index()].push_mut(done.ok_or(UsbError::Timeout)?).bytes();
        if bytes == Err(UsbError::Stall) {
            self.halted.push(endpoint as u8);
        }
        bytes
    }

    /// Has the next `cancel` clear `endpoint`.
    pub(super) fn note_stall(&mut self, endpoint: u8) {
        self.halted.push(endpoint);
    }

    pub(super) fn cancel(&mut self) {
        for read in self.queued.iter().flatten().filter(|read| !read.is_done()) {
            // SAFETY: the transfer was submitted and has not been freed. One that has just finished gives a harmless error.
            unsafe { ffi::libusb_cancel_transfer(read.transfer.as_ptr()) };
        }
        let start = Instant::now();
        for (queued, idle) in self.queued.iter_mut().zip(&mut self.idle) {
            for read in queued.drain(..).rev() {
                if read.wait(self.handle.context(), CANCEL_TIMEOUT.saturating_sub(start.elapsed())) {
                    idle.push(read);
                } else {
                    self.has_lost_one = true;
                }
            }
        }
        // Only an endpoint with nothing in flight can be cleared. If that fails, it stalls again, and is tried again.
        for endpoint in self.halted.drain(..) {
            let _ = self.handle.clear_halt(endpoint);
        }
    }
}

impl Drop for Reads {
    fn drop(&mut self) {
        self.cancel();
        // Freeing a transfer lets go of its device, which must still have its context.
        self.idle = Default::default();
        if self.has_lost_one {
            // The stick must at least be free for the next attempt.
            let _ = self.handle.release_interface(0);
        } else {
            // SAFETY: the handle is not used again.
            unsafe { ManuallyDrop::drop(&mut self.handle) };
        }
    }
}
