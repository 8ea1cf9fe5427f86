//! Tensors of indices or sizes, whatever their width.

use edgerun_kernels::reference::convert::signed_integer;

/// The elements of a tensor of signed integers.
#[derive(Clone, Copy)]
pub(crate) struct Indices<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl<'a> Indices<'a> {
    /// Those in `bytes`, each `width` bytes wide.
    pub(crate) fn new(bytes: &'a [u8], width: u32) -> Self {
        Self { bytes, width: width.max(1) as usize }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len() / self.width
    }

    pub(crate) fn get(&self, position: usize) -> i64 {
        signed_integer(&self.bytes[position * self.width..][..self.width])
    }
}
