//! Operators that find the largest or the smallest values.

use core::cmp::Reverse;

use crate::Input;

/// ARG_MAX or ARG_MIN over the middle axis of `[outer, length, inner]`. Among equals, the first wins, and NaN
/// never does.
pub fn arg_extreme<const LARGEST: bool, T: Copy + PartialOrd, I: From<i32>>(
    length: usize,
    inner: usize,
    input: Input<T>,
    output: &mut [I],
) {
    let beats = |next: T, best: T| {
        let is_number = |value: T| value.partial_cmp(&value).is_some();
        (if LARGEST { next > best } else { next < best }) || is_number(next) && !is_number(best)
    };
    for (block, results) in input.chunks_exact(length * inner).zip(output.chunks_exact_mut(inner)) {
        for (offset, result) in results.iter_mut().enumerate() {
            let values = block[offset..].iter().step_by(inner).map(|value| value.get()).zip(0..);
            let best = values.reduce(|best, next| if beats(next.0, best.0) { next } else { best });
            *result = best.map_or(0, |(_, index)| index).into();
        }
    }
}

/// A value with a place in a total order, which sorting needs even of NaN.
pub trait Ranked: Copy {
    /// That place.
    fn rank(self) -> i64;
}

impl Ranked for f32 {
    fn rank(self) -> i64 {
        let magnitude = i64::from(self.abs().to_bits());
        if self.is_sign_negative() { -magnitude } else { magnitude }
    }
}

macro_rules! ranked {
    ($($type:ty),*) => {$(
        impl Ranked for $type {
            fn rank(self) -> i64 {
                self.into()
            }
        }
    )*};
}
ranked!(i8, u8, i16, i32, i64);

/// TOPK_V2: the `count` largest values of each row, largest first, and the earlier first among equals. `scratch` is as
/// long as a row.
pub fn top<T: Ranked>(count: usize, input: Input<T>, values: &mut [T], indices: &mut [i32], scratch: &mut [i32]) {
    let results = values.chunks_exact_mut(count).zip(indices.chunks_exact_mut(count));
    for (row, (values, indices)) in input.chunks_exact(scratch.len()).zip(results) {
        let place = |&index: &i32| (Reverse(row[index as usize].get().rank()), index);
        // Candidates are thinned out whenever this many have gathered. A value must then beat the last that is left.
        let room = scratch.len().min(count.saturating_mul(3).saturating_add(16));
        let mut kept = 0;
        let mut bar = None;
        for (value, index) in row.iter().zip(0..) {
            if Some(value.get().rank()) > bar {
                if kept == room {
                    let (_, &mut last, _) = scratch[..kept].select_nth_unstable_by_key(count - 1, place);
                    bar = Some(row[last as usize].get().rank());
                    kept = count;
                }
                scratch[kept] = index;
                kept += 1;
            }
        }
        scratch[..kept].select_nth_unstable_by_key(count - 1, place);
        indices.copy_from_slice(&scratch[..count]);
        indices.sort_unstable_by_key(place);
        values.iter_mut().zip(&*indices).for_each(|(value, &index)| *value = row[index as usize].get());
    }
}
