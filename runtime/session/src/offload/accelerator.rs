//! The custom operator of a compiled model, on an accelerator.

use std::sync::Arc;

use edgerun_core::{CustomCall, CustomNode, CustomOperator, CustomOperators, OperatorSet};

use super::{Failure, Monitored};
use crate::driver::{Accelerator, OperatorFailure};
use crate::options::Customs;
use crate::{DeviceError, DeviceHealth};

/// The custom operators of one invocation: those that were planned with, but the driver's bound to its device.
pub(crate) struct Operators<'a> {
    planned: &'a Customs,
    bound: Option<Bound<'a>>,
}

struct Bound<'a> {
    accelerator: &'a dyn Accelerator,
    failure: &'a Failure,
}

impl<'a> Operators<'a> {
    pub(crate) fn new(planned: &'a Customs, accelerator: Option<&'a dyn Accelerator>, failure: &'a Failure) -> Self {
        Self { planned, bound: accelerator.map(|accelerator| Bound { accelerator, failure }) }
    }

    pub(crate) fn operator_set(&self) -> OperatorSet<'_> {
        crate::OPERATORS.with_custom(self)
    }
}

impl CustomOperators for Operators<'_> {
    fn get(&self, index: usize) -> Option<&dyn CustomOperator> {
        let planned = self.planned.get(index)?;
        match &self.bound {
            // The driver's operator follows the caller's.
            Some(bound) if self.planned.get(index + 1).is_none() => Some(bound),
            _ => Some(planned),
        }
    }
}

impl CustomOperator for Bound<'_> {
    fn name(&self) -> &str {
        self.accelerator.name()
    }

    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str> {
        self.accelerator.prepare(node)
    }

    fn invoke(&self, call: CustomCall) -> Result<(), &'static str> {
        self.accelerator.run(call).map_err(|failure| match failure {
            OperatorFailure::Device(error) => self.failure.of_operator(error),
            OperatorFailure::Refused(reason) => reason,
        })
    }
}

impl Monitored for Arc<dyn Accelerator> {
    fn status(&self) -> Result<(), DeviceError> {
        Accelerator::status(&**self)
    }

    fn health(&self) -> DeviceHealth {
        DeviceHealth {
            device: self.device(),
            status: Monitored::status(self),
            temperature: self.temperature().ok(),
            resets: self.resets(),
        }
    }
}
