//! A priority queue in lent memory.
//!
//! Quantized scores often tie, and then the order of the results depends on how the queue moves its items. This one
//! moves them as GNU's `std::priority_queue` does, which LiteRT and libcoral are built with.

pub(super) trait Scored: Copy {
    fn score(&self) -> f32;
}

/// A binary heap with the highest score on top.
pub(super) struct Heap<'a, T> {
    items: &'a mut [T],
    length: usize,
}

impl<'a, T: Scored> Heap<'a, T> {
    /// An empty heap. `room` must be long enough for all that it will hold.
    pub(super) fn new(room: &'a mut [T]) -> Self {
        Self { items: room, length: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.length
    }

    pub(super) fn push(&mut self, item: T) {
        self.rise(self.length, item);
        self.length += 1;
    }

    /// Floyd's way: the hole at the top sinks to a leaf, and the last item rises from there.
    pub(super) fn pop(&mut self) -> Option<T> {
        self.length = self.length.checked_sub(1)?;
        let top = self.items[0];
        let last = self.items[self.length];
        let mut hole = 0;
        while 2 * hole + 1 < self.length {
            let left = 2 * hole + 1;
            let right = left + 1;
            let takes_left = right == self.length || self.items[right].score() < self.items[left].score();
            let child = if takes_left { left } else { right };
            self.items[hole] = self.items[child];
            hole = child;
        }
        self.rise(hole, last);
        Some(top)
    }

    fn rise(&mut self, mut hole: usize, item: T) {
        while hole > 0 && self.items[(hole - 1) / 2].score() < item.score() {
            self.items[hole] = self.items[(hole - 1) / 2];
            hole = (hole - 1) / 2;
        }
        self.items[hole] = item;
    }
}
