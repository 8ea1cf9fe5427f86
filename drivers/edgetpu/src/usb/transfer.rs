//! A transfer that does not block. rusb's own all do, so these go through libusb's C interface.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};
use std::vec::Vec;

use rusb::ffi::{self, constants};
use rusb::{Context, DeviceHandle, UsbContext};

use crate::{Inbound, UsbError};

/// A transfer and its buffer, used again and again. While it is in flight, libusb has both, and the flag.
pub(super) struct Transfer {
    transfer: NonNull<ffi::libusb_transfer>,
    buffer: Vec<u8>,
    is_done: Arc<AtomicI32>,
}

// SAFETY: libusb's transfers may be used from any thread, and a `Transfer` is the only owner of its own.
unsafe impl Send for Transfer {}

extern "system" fn mark_done(transfer: *mut ffi::libusb_transfer) {
    // SAFETY: libusb passes a transfer that `Transfer::submit` filled, whose flag lives for as long as it is in flight.
    unsafe { &*(*transfer).user_data.cast::<AtomicI32>() }.store(1, Ordering::SeqCst);
}

impl Transfer {
    pub(super) fn new() -> Result<Self, UsbError> {
        // SAFETY: it has no conditions, and returns null if there is no memory.
        let transfer = NonNull::new(unsafe { ffi::libusb_alloc_transfer(0) }).ok_or(UsbError::Io)?;
        Ok(Self { transfer, buffer: Vec::new(), is_done: Arc::new(AtomicI32::new(1)) })
    }

    pub(super) fn is_done(&self) -> bool {
        self.is_done.load(Ordering::SeqCst) == 1
    }

    /// The bytes that it has room for without growing.
    pub(super) fn room(&self) -> usize {
        self.buffer.len()
    }

    /// Starts a transfer of `length` bytes. For a write they are `data`. The caller keeps `handle` open until it is done.
    pub(super) fn submit(
        &mut self,
        handle: &DeviceHandle<Context>,
        endpoint: u8,
        length: usize,
        data: &[u8],
    ) -> Result<(), UsbError> {
        assert!(self.is_done());
        let size = c_int::try_from(length).map_err(|_| UsbError::Io)?;
        self.buffer.resize(length.max(self.buffer.len()), 0);
        self.buffer[..data.len()].copy_from_slice(data);
        let fill = if endpoint == Inbound::Faults as u8 {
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
                endpoint,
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

    pub(super) fn cancel(&self) {
        if !self.is_done() {
            // SAFETY: the transfer was submitted and has not been freed. One that has just finished gives a harmless error.
            unsafe { ffi::libusb_cancel_transfer(self.transfer.as_ptr()) };
        }
    }

    /// Handles the context's events until it or `other` is done, at least once, and tells whether it is done itself.
    pub(super) fn wait(&self, context: &Context, timeout: Duration, other: Option<&Self>) -> bool {
        let start = Instant::now();
        while !self.is_done() && !other.is_some_and(Self::is_done) {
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

    /// The bytes that it moved.
    pub(super) fn bytes(&self) -> Result<&[u8], UsbError> {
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

impl Drop for Transfer {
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
