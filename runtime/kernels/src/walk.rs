//! Visiting two tensors in step, each with strides of its own: the core of broadcasting, slicing and transposing.

use bytemuck::{Pod, Zeroable};

/// The most dimensions that a tensor can have.
pub const MAX_RANK: usize = 6;

/// A row-major walk over an index space that yields a position in each of two tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Walk {
    /// The first position on each side.
    pub start: [u32; 2],
    /// Innermost first. Axes that continue each other are merged, so that rows are as long as they can be.
    pub sizes: [u32; MAX_RANK],
    /// For each axis, on each side.
    pub strides: [[i32; 2]; MAX_RANK],
}

impl Walk {
    /// A walk from `start` along at most [`MAX_RANK`] axes, outermost first, each a size and two strides.
    pub fn new(start: [u32; 2], axes: impl DoubleEndedIterator<Item = (u32, [i32; 2])>) -> Self {
        let mut walk = Self { start, sizes: [1; MAX_RANK], strides: [[1; 2]; MAX_RANK] };
        let mut rank = 0;
        for (size, strides) in axes.rev().filter(|&(size, _)| size != 1) {
            let continues = |inner: usize| {
                walk.strides[inner].map(|stride| i64::from(stride) * i64::from(walk.sizes[inner]))
                    == strides.map(i64::from)
            };
            if rank > 0 && continues(rank - 1) {
                walk.sizes[rank - 1] *= size;
            } else {
                (walk.sizes[rank], walk.strides[rank]) = (size, strides);
                rank += 1;
            }
        }
        walk
    }

    /// The number of steps.
    pub fn count(&self) -> usize {
        self.sizes.iter().fold(1, |count, &size| count.saturating_mul(size as usize))
    }

    /// The number of steps in the innermost axis.
    pub fn row_length(&self) -> usize {
        self.sizes[0] as usize
    }

    /// The strides of the innermost axis.
    pub fn row_strides(&self) -> [isize; 2] {
        self.strides[0].map(|stride| stride as isize)
    }

    /// The positions at which each row starts.
    #[inline(always)]
    pub fn rows(&self) -> impl Iterator<Item = [usize; 2]> {
        self.rows_from(0)
    }

    /// The positions at which each row starts, from the row numbered `first` on.
    #[inline(always)]
    pub(crate) fn rows_from(&self, first: usize) -> impl Iterator<Item = [usize; 2]> {
        let (mut index, mut position, mut rest) = ([0; MAX_RANK], self.start, first as u32);
        for (axis, index) in index.iter_mut().enumerate().skip(1).take_while(|_| first > 0) {
            (*index, rest) = (rest % self.sizes[axis], rest / self.sizes[axis]);
            position =
                [0, 1].map(|side| position[side].wrapping_add(index.wrapping_mul(self.strides[axis][side] as u32)));
        }
        (first..self.count().checked_div(self.row_length()).unwrap_or(0)).map(move |_| {
            let row = position.map(|at| at as usize);
            for (axis, index) in index.iter_mut().enumerate().skip(1) {
                *index += 1;
                let wraps = *index == self.sizes[axis];
                let steps = if wraps { 1u32.wrapping_sub(self.sizes[axis]) } else { 1 };
                for (at, stride) in position.iter_mut().zip(self.strides[axis]) {
                    *at = at.wrapping_add(steps.wrapping_mul(stride as u32));
                }
                if !wraps {
                    break;
                }
                *index = 0;
            }
            row
        })
    }

    /// Calls `visit` with the positions at which each row starts. Counting rows takes more code than most loops over one,
    /// so the hundreds of small kernels that call this share it.
    #[inline(never)]
    pub(crate) fn for_each_row(&self, visit: &mut dyn FnMut([usize; 2])) {
        self.rows().for_each(visit);
    }

    /// Calls `visit` with the positions of every step.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut([usize; 2])) {
        let (length, strides) = (self.row_length(), self.row_strides());
        for mut at in self.rows() {
            for _ in 0..length {
                visit(at);
                at = [at[0].wrapping_add_signed(strides[0]), at[1].wrapping_add_signed(strides[1])];
            }
        }
    }

    /// Calls `visit` with the positions of each step until it returns true, and tells whether it did.
    #[inline(always)]
    pub fn until(&self, mut visit: impl FnMut([usize; 2]) -> bool) -> bool {
        let strides = self.row_strides();
        for mut at in self.rows() {
            for _ in 0..self.row_length() {
                if visit(at) {
                    return true;
                }
                at = [at[0].wrapping_add_signed(strides[0]), at[1].wrapping_add_signed(strides[1])];
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    fn positions(walk: Walk) -> Vec<[usize; 2]> {
        let mut seen = Vec::new();
        walk.for_each(|at| seen.push(at));
        seen
    }

    #[test]
    fn merges_axes_that_continue_each_other() {
        let walk = Walk::new([0, 0], [(2, [12, 0]), (1, [7, 7]), (3, [4, 0]), (4, [1, 0])].into_iter());
        assert_eq!((walk.row_length(), walk.row_strides()), (24, [1, 0]));
    }

    #[test]
    fn transposes_and_runs_backwards() {
        let walk = Walk::new([0, 5], [(3, [1, -2]), (2, [3, -1])].into_iter());
        assert_eq!(positions(walk), [[0, 5], [3, 4], [1, 3], [4, 2], [2, 1], [5, 0]]);
    }

    #[test]
    fn a_scalar_has_one_step_and_an_empty_axis_none() {
        assert_eq!(positions(Walk::new([1, 2], [].into_iter())), [[1, 2]]);
        assert!(positions(Walk::new([0, 0], [(0, [9, 9]), (3, [1, 1])].into_iter())).is_empty());
    }
}
