//! Gives activations their offsets, so that two share bytes only if they are never needed at the same moment.
//!
//! The largest goes first, each into the lowest gap among those already placed whose lifetimes meet its own.
//! Where very many are live at once, searching for gaps would take quadratic time, so past a budget they go on top.

use core::cmp::Reverse;

use super::tensors::{Home, Slot, Tensors, advance};
use crate::error::Result;

/// The spare words that [`assign_offsets`] needs for each tensor.
pub(super) const WORDS_PER_TENSOR: usize = 4;

const UNPLACED: u32 = u32::MAX;

/// How many others each tensor may be compared with, and a reserve for all that meet more: fixed, and for each tensor.
const OWN_BUDGET: usize = 64;
const RESERVE: [usize; 2] = [200_000, 16];

pub(super) fn assign_offsets(tensors: &mut Tensors, spare: &mut [u32], alignment: u32) -> Result<()> {
    tensors.activations_end = place(tensors.slots, spare, tensors.state_length, alignment)?;
    Ok(())
}

/// Places the activations among `slots` from `start` on, and returns where they end.
fn place(slots: &mut [Slot], spare: &mut [u32], start: u32, alignment: u32) -> Result<u32> {
    let mut count = 0;
    for (slot, number) in slots.iter_mut().zip(0..).filter(|(slot, _)| slot.home == Home::ACTIVATION) {
        (slot.offset, spare[count]) = (UNPLACED, number);
        count += 1;
    }
    let mut lists = spare.chunks_exact_mut(count.max(1));
    let [by_size, by_first, latest, neighbours] =
        [(); WORDS_PER_TENSOR].map(|()| &mut lists.next().unwrap_or_default()[..count]);
    by_first.copy_from_slice(by_size);
    sort(by_size, &|number| (!slots[number as usize].length, slots[number as usize].first));
    sort(by_first, &|number| (slots[number as usize].first, 0));
    index_lifetimes(slots, by_first, latest);

    let (mut end, mut reserve) = (start, RESERVE[0] + RESERVE[1] * count);
    for &number in &*by_size {
        let slot = slots[number as usize];
        let (mut found, mut budget) = (0, OWN_BUDGET + reserve);
        let search = visit_meeting(slots, by_first, latest, &slot, &mut |other| {
            if slots[other as usize].offset != UNPLACED {
                neighbours[found] = other;
                found += 1;
            }
            budget = budget.checked_sub(1)?;
            Some(())
        });
        reserve = reserve.min(budget);
        let (found, mut cursor) = if search.is_some() { (found, start) } else { (0, end) };
        sort(&mut neighbours[..found], &|number| (slots[number as usize].offset, 0));
        for neighbour in neighbours[..found].iter().map(|&other| &slots[other as usize]) {
            if cursor.next_multiple_of(alignment) + slot.length <= neighbour.offset {
                break;
            }
            cursor = cursor.max(neighbour.offset + neighbour.length);
        }
        slots[number as usize].offset = advance(&mut cursor, slot.length.into(), alignment)?.start;
        end = end.max(cursor);
    }
    Ok(end)
}

/// Heapsort, with ties broken by number. The library's sort is kilobytes of code, which firmware would feel.
fn sort(numbers: &mut [u32], key: &dyn Fn(u32) -> (u32, u32)) {
    let rank = |number: u32| Reverse((key(number), number));
    let sift = |heap: &mut [u32], mut parent: usize| {
        while let Some(child) = (2 * parent + 1..heap.len().min(2 * parent + 3)).min_by_key(|&child| rank(heap[child]))
        {
            if rank(heap[parent]) <= rank(heap[child]) {
                break;
            }
            heap.swap(parent, child);
            parent = child;
        }
    };
    (0..numbers.len() / 2).rev().for_each(|parent| sift(numbers, parent));
    for last in (1..numbers.len()).rev() {
        numbers.swap(0, last);
        sift(&mut numbers[..last], 0);
    }
}

/// Reads `by_first` as a search tree whose root is its middle, and notes for each node the last moment in its subtree.
/// This keeps planning near linear for graphs of thousands of operators.
fn index_lifetimes(slots: &[Slot], by_first: &[u32], latest: &mut [u32]) -> u32 {
    let middle = by_first.len() / 2;
    let Some(&root) = by_first.get(middle) else { return 0 };
    let before = index_lifetimes(slots, &by_first[..middle], &mut latest[..middle]);
    let after = index_lifetimes(slots, &by_first[middle + 1..], &mut latest[middle + 1..]);
    latest[middle] = slots[root as usize].last.max(before).max(after);
    latest[middle]
}

/// Visits the tensors whose lifetimes meet that of `wanted`, unless `visit` gives up.
fn visit_meeting(
    slots: &[Slot],
    by_first: &[u32],
    latest: &[u32],
    wanted: &Slot,
    visit: &mut dyn FnMut(u32) -> Option<()>,
) -> Option<()> {
    let middle = by_first.len() / 2;
    if latest.get(middle).is_none_or(|&last| last < wanted.first) {
        return Some(());
    }
    visit_meeting(slots, &by_first[..middle], &latest[..middle], wanted, visit)?;
    let root = &slots[by_first[middle] as usize];
    if root.first > wanted.last {
        return Some(());
    }
    if root.last >= wanted.first {
        visit(by_first[middle])?;
    }
    visit_meeting(slots, &by_first[middle + 1..], &latest[middle + 1..], wanted, visit)
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::vec::Vec;

    use bytemuck::Zeroable;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn placed(tensors: &[(u32, u32, u32)]) -> (Vec<Slot>, u32) {
        let slot = |&(length, first, span)| Slot {
            home: Home::ACTIVATION,
            length,
            first,
            last: first + span,
            ..Slot::zeroed()
        };
        let mut slots: Vec<Slot> = tensors.iter().map(slot).collect();
        let end = place(&mut slots, &mut std::vec![0; WORDS_PER_TENSOR * tensors.len()], 24, 8).unwrap();
        (slots, end)
    }

    #[test]
    fn a_chain_takes_two_buffers() {
        let chain: Vec<_> = (0..50).map(|moment| (800, moment, 1)).collect();
        assert_eq!(placed(&chain).1, 24 + 1600);
    }

    fn check_apart(tensors: &[(u32, u32, u32)]) {
        let (slots, end) = placed(tensors);
        for (index, a) in slots.iter().enumerate() {
            assert!(a.offset >= 24 && a.offset % 8 == 0 && a.offset + a.length <= end);
            for b in slots[..index].iter().filter(|b| a.first <= b.last && b.first <= a.last) {
                assert!(a.offset + a.length <= b.offset || b.offset + b.length <= a.offset);
            }
        }
    }

    #[test]
    fn a_crowd_that_spends_the_budget_stays_apart_and_leaves_a_chain_its_reuse() {
        let crowd = (0..2000).map(|moment| (1000 + moment % 50, moment, 1500));
        let chain = (4000..6000).map(|moment| (800, moment, 1));
        let both: Vec<_> = crowd.clone().chain(chain).collect();
        check_apart(&both);
        assert_eq!(placed(&both).1, placed(&crowd.collect::<Vec<_>>()).1);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

        #[test]
        fn live_tensors_never_overlap(tensors in prop::collection::vec((1..500u32, 0..40u32, 0..12u32), 0..60)) {
            check_apart(&tensors);
        }
    }
}
