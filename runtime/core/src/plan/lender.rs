//! Packed weights that a plan for new input shapes borrows from an earlier plan of the same model.

use super::Operand;

/// The weights that earlier plans lend, by the numbers that the caller gave them.
#[cfg(host)]
pub trait LentWeights: Sync {
    /// The bytes of those numbered `number`.
    fn get(&self, number: u32) -> &[u8];
}

/// Who lends a plan its weights. Only a host has one.
#[derive(Clone, Copy)]
pub(crate) struct Lender<'a> {
    #[cfg(host)]
    pub(crate) weights: Option<&'a dyn LentWeights>,
    #[cfg(not(host))]
    weights: core::marker::PhantomData<&'a [u8]>,
}

impl<'a> Lender<'a> {
    pub(crate) const NONE: Self = Self {
        #[cfg(host)]
        weights: None,
        #[cfg(not(host))]
        weights: core::marker::PhantomData,
    };

    pub(super) fn weights(&self, _operand: Operand) -> &'a [u8] {
        #[cfg(host)]
        if let Some(weights) = self.weights {
            return weights.get(_operand.lent_number());
        }
        &[]
    }
}
