use core::fmt;
use core::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use edgerun_kernels::MAX_RANK;

use crate::error::{Problem, Result};

/// A tensor's dimensions, outermost first. It dereferences to a slice of them.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Shape {
    rank: u32,
    sizes: [u32; MAX_RANK],
}

impl Shape {
    pub(crate) fn new(sizes: impl IntoIterator<Item = u32>) -> Result<Self> {
        let mut shape = Self::default();
        sizes.into_iter().try_for_each(|size| shape.push(size))?;
        Ok(shape)
    }

    /// From sizes that a file or a tensor gives.
    pub(crate) fn from_signed(sizes: impl IntoIterator<Item = i64>) -> Result<Self> {
        let mut shape = Self::default();
        for size in sizes {
            shape.push(size.try_into().map_err(|_| Problem::Option { name: "dimension", value: size })?)?;
        }
        Ok(shape)
    }

    pub(crate) fn push(&mut self, size: u32) -> Result<()> {
        *self.sizes.get_mut(self.rank as usize).ok_or(Problem::Unsupported("a tensor of more than 6 dimensions"))? =
            size;
        self.rank += 1;
        Ok(())
    }

    /// This shape with `size` inserted before `axis`.
    pub(crate) fn with_axis(&self, axis: usize, size: u32) -> Result<Self> {
        Self::new(self[..axis].iter().chain(&[size]).chain(&self[axis..]).copied())
    }

    /// This shape without the axes for which `dropped` holds.
    pub(crate) fn without(&self, dropped: impl Fn(usize) -> bool) -> Result<Self> {
        Self::new((0..self.len()).filter(|&axis| !dropped(axis)).map(|axis| self[axis]))
    }

    /// The number of elements. It saturates, which only a shape that no tensor has can reach.
    pub fn count(&self) -> u32 {
        product(self)
    }

    /// For each axis, the distance between neighbours along it.
    pub(crate) fn strides(&self) -> [i32; MAX_RANK] {
        core::array::from_fn(|axis| product(self.get(axis + 1..).unwrap_or_default()) as i32)
    }

    /// The shape that both broadcast to.
    pub(crate) fn broadcast(&self, other: &Self) -> Option<Self> {
        let (mut longer, shorter) = if self.len() >= other.len() { (*self, other) } else { (*other, self) };
        for (size, &other) in longer.iter_mut().rev().zip(shorter.iter().rev()) {
            match (*size, other) {
                (1, _) => *size = other,
                (size, other) if size == other || other == 1 => {}
                _ => return None,
            }
        }
        Some(longer)
    }

    /// The stride along `axis` of a shape of `rank` that this one is broadcast to.
    pub(crate) fn broadcast_stride(&self, rank: usize, axis: usize) -> i32 {
        match (axis + self.len()).checked_sub(rank) {
            Some(own) if self[own] != 1 => product(&self[own + 1..]) as i32,
            _ => 0,
        }
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Shape {
    fn format(&self, formatter: defmt::Formatter) {
        (**self).format(formatter);
    }
}

pub(crate) fn product(sizes: &[u32]) -> u32 {
    sizes.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// The axis that `index` names among `rank`, counting from the end if it is negative.
pub(crate) fn axis(index: i64, rank: usize) -> Result<usize> {
    let from_start = if index < 0 { index + rank as i64 } else { index };
    usize::try_from(from_start).ok().filter(|&axis| axis < rank).ok_or(Problem::Option { name: "axis", value: index })
}

/// Tells which axes among `rank` the `indices` name.
pub(crate) fn axis_set(indices: &[i64], rank: usize) -> Result<impl Fn(usize) -> bool + Copy + use<>> {
    let mask = indices.iter().try_fold(0u32, |mask, &index| axis(index, rank).map(|axis| mask | 1 << axis))?;
    Ok(move |axis| mask >> axis & 1 == 1)
}

impl Deref for Shape {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.sizes[..self.rank as usize]
    }
}

impl DerefMut for Shape {
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.sizes[..self.rank as usize]
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Shape {}

impl fmt::Debug for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(formatter)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", &**self)
    }
}
