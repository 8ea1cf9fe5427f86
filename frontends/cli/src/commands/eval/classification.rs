//! Counts a classifier's right and wrong answers.

use std::collections::HashMap;

#[derive(Default)]
pub struct Accuracy {
    pub in_top1: usize,
    pub in_top5: usize,
    /// How often a true class was taken for another.
    pub confusions: HashMap<(usize, usize), usize>,
}

impl Accuracy {
    /// `answers` has the best first.
    pub fn add(&mut self, truth: &[usize], answers: &[usize]) {
        let rank = answers.iter().position(|answer| truth.contains(answer));
        self.in_top1 += usize::from(rank == Some(0));
        self.in_top5 += usize::from(matches!(rank, Some(..5)));
        if let Some(&wrong) = answers.first().filter(|_| rank != Some(0)) {
            *self.confusions.entry((truth[0], wrong)).or_default() += 1;
        }
    }
}
