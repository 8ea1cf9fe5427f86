//! The program for other input shapes.

use crate::program::Program;
use crate::{Error, Options, choice, placement};

impl Program {
    /// This model on this device, planned for `options`, which differ from its own only in their input shapes.
    pub(crate) fn resized(&self, options: &Options) -> Result<Program, Error> {
        match options.driver_for(&self.model)? {
            // A compiled model that was given to another runtime names that as its device.
            Some(driver) if self.device.is_cpu() => choice::plan_compiled(&self.model, options, driver),
            _ => placement::plan(&self.model, options, &self.device),
        }
    }
}
