//! Gives activations and scratch their offsets, so that two share bytes only if they are never needed at the same moment.
//!
//! One after another, each goes into the lowest gap among those already placed whose lifetimes meet its own. This is
//! "greedy by size" from Pisarchyk and Lee, *Efficient Memory Management for Deep Neural Net Inference* (2020). Where very
//! many are live at once, searching for gaps would take quadratic time, so past a budget they go on top.

use core::cmp::Reverse;

use crate::error::Result;
use crate::graph::{Graph, Record, Storage};
use crate::plan::advance;

/// The spare words that placing takes for each value.
pub(crate) const WORDS_PER_VALUE: usize = 4;

const UNPLACED: u32 = u32::MAX;

/// How many others each value may be compared with.
const OWN_BUDGET: usize = 64;
/// Values that meet more draw on a common reserve, which has a fixed part and a part for each value.
const FIXED_RESERVE: usize = 200_000;
const RESERVE_PER_VALUE: usize = 16;

/// Where values are put.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub(crate) start: u32,
    pub(crate) alignment: u32,
}

/// An order of placing: the value with the smallest key goes first.
type Order<'o> = &'o dyn Fn(&Record) -> (u32, u32);

/// Scratch comes last and only fills gaps, so the result is never larger than with scratch above all activations.
pub(crate) fn largest_first(record: &Record) -> (u32, u32) {
    let is_scratch = record.storage() == Storage::Scratch;
    (u32::from(is_scratch) << 31 | (u32::MAX / 2 - record.length), record.first)
}

fn region(graph: &Graph) -> Region {
    Region { start: graph.values.state_length, alignment: graph.settings.target.alignment() }
}

/// Places the activations within the tables that a device has, and returns where they end.
pub(crate) fn assign_on_device(graph: &mut Graph) -> Result<u32> {
    let region = region(graph);
    let tables = &mut graph.values.tables;
    let end = place(tables.records, tables.spare, region, &largest_first)?;
    follow_wholes(tables.records);
    Ok(end)
}

/// Places activations and scratch, and returns where they end. For a microcontroller it tries several orders.
#[cfg(host)]
pub(crate) fn assign_on_host(graph: &mut Graph) -> Result<u32> {
    let area = |record: &Record| {
        let moments = u64::from(record.last - record.first) + 1;
        (u64::from(record.length) * moments).min(u32::MAX.into()) as u32
    };
    let orders: [Order; 5] = [
        &largest_first,
        &|record| (!record.length, !record.first),
        &|record| (!area(record), record.first),
        &|record| (record.first, !record.length),
        &|record| (!record.last, !record.length),
    ];
    let region = region(graph);
    let values = &mut graph.values;
    let mut records = [&*values.tables.records, &values.added].concat();
    let mut spare = alloc::vec![0; WORDS_PER_VALUE * records.len()];
    let mut best = (u32::MAX, 0);
    if graph.settings.target.is_small {
        for (number, order) in orders.iter().enumerate() {
            best = best.min((place(&mut records, &mut spare, region, order).unwrap_or(u32::MAX), number));
        }
    }
    let end = place(&mut records, &mut spare, region, orders[best.1])?;
    follow_wholes(&mut records);
    for (record, number) in records.iter().zip(0..) {
        values[number].offset = record.offset;
    }
    Ok(end)
}

/// Moves each part along with its whole, whose offset was 0 until now.
fn follow_wholes(records: &mut [Record]) {
    for number in 0..records.len() {
        if let Storage::Part { whole } = records[number].storage() {
            records[number].offset += records[whole as usize].offset;
        }
    }
}

/// Places the activations and the scratch among `records`, and returns where they end.
pub(crate) fn place(records: &mut [Record], spare: &mut [u32], region: Region, order: Order) -> Result<u32> {
    let mut count = 0;
    for (record, number) in records.iter_mut().zip(0..) {
        if matches!(record.storage(), Storage::Activation { .. } | Storage::Scratch) {
            record.offset = UNPLACED;
            spare[count] = number;
            count += 1;
        }
    }
    let mut lists = spare.chunks_exact_mut(count.max(1));
    let [in_order, by_first, latest, neighbours] =
        [(); WORDS_PER_VALUE].map(|()| &mut lists.next().unwrap_or_default()[..count]);
    by_first.copy_from_slice(in_order);
    sort(in_order, &|number| order(&records[number as usize]));
    sort(by_first, &|number| (records[number as usize].first, 0));
    index_lifetimes(records, by_first, latest);

    let mut end = region.start;
    let mut reserve = FIXED_RESERVE + RESERVE_PER_VALUE * count;
    for &number in &*in_order {
        let record = records[number as usize];
        let mut found = 0;
        let mut budget = OWN_BUDGET + reserve;
        let search = visit_meeting(records, by_first, latest, &record, &mut |other| {
            if records[other as usize].offset != UNPLACED {
                neighbours[found] = other;
                found += 1;
            }
            budget = budget.checked_sub(1)?;
            Some(())
        });
        reserve = reserve.min(budget);
        let mut cursor = match search {
            Some(()) => lowest_gap(records, &mut neighbours[..found], region, record.length),
            None => end,
        };
        records[number as usize].offset = advance(&mut cursor, record.length.into(), region.alignment)?.start;
        end = end.max(cursor);
    }
    Ok(end)
}

/// Where the first gap among `neighbours` starts that holds `length` bytes.
fn lowest_gap(records: &[Record], neighbours: &mut [u32], region: Region, length: u32) -> u32 {
    sort(neighbours, &|number| (records[number as usize].offset, 0));
    let mut cursor = region.start;
    for neighbour in neighbours.iter().map(|&number| &records[number as usize]) {
        if cursor.next_multiple_of(region.alignment) + length <= neighbour.offset {
            break;
        }
        cursor = cursor.max(neighbour.offset + neighbour.length);
    }
    cursor
}

/// Heapsort, with ties broken by number. The library's sort is kilobytes of code, which firmware would feel.
pub(crate) fn sort(numbers: &mut [u32], key: &dyn Fn(u32) -> (u32, u32)) {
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
fn index_lifetimes(records: &[Record], by_first: &[u32], latest: &mut [u32]) -> u32 {
    let middle = by_first.len() / 2;
    let Some(&root) = by_first.get(middle) else { return 0 };
    let before = index_lifetimes(records, &by_first[..middle], &mut latest[..middle]);
    let after = index_lifetimes(records, &by_first[middle + 1..], &mut latest[middle + 1..]);
    latest[middle] = records[root as usize].last.max(before).max(after);
    latest[middle]
}

/// Visits the tensors whose lifetimes meet that of `wanted`, unless `visit` gives up.
fn visit_meeting(
    records: &[Record],
    by_first: &[u32],
    latest: &[u32],
    wanted: &Record,
    visit: &mut dyn FnMut(u32) -> Option<()>,
) -> Option<()> {
    let middle = by_first.len() / 2;
    if latest.get(middle).is_none_or(|&last| last < wanted.first) {
        return Some(());
    }
    visit_meeting(records, &by_first[..middle], &latest[..middle], wanted, visit)?;
    let root = &records[by_first[middle] as usize];
    if root.first > wanted.last {
        return Some(());
    }
    if root.last >= wanted.first {
        visit(by_first[middle])?;
    }
    visit_meeting(records, &by_first[middle + 1..], &latest[middle + 1..], wanted, visit)
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::vec::Vec;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn placed(tensors: &[(u32, u32, u32)]) -> (Vec<Record>, u32) {
        let record = |&(length, first, span)| {
            let mut record = Record::new(Storage::Activation { is_movable: true }, Default::default(), length, first);
            record.last = first + span;
            record
        };
        let mut records: Vec<Record> = tensors.iter().map(record).collect();
        let mut spare = std::vec![0; WORDS_PER_VALUE * tensors.len()];
        let end = place(&mut records, &mut spare, Region { start: 24, alignment: 8 }, &largest_first).unwrap();
        (records, end)
    }

    #[test]
    fn a_chain_takes_two_buffers() {
        let chain: Vec<_> = (0..50).map(|moment| (800, moment, 1)).collect();
        assert_eq!(placed(&chain).1, 24 + 1600);
    }

    fn check_apart(tensors: &[(u32, u32, u32)]) {
        let (records, end) = placed(tensors);
        for (index, a) in records.iter().enumerate() {
            assert!(a.offset >= 24 && a.offset % 8 == 0 && a.offset + a.length <= end);
            for b in records[..index].iter().filter(|b| a.first <= b.last && b.first <= a.last) {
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
