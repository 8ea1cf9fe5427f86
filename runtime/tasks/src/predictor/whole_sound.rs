//! One answer for a sound that has several windows.

use super::context::Part;
use super::{Prediction, Predictor};
use crate::task::best_classes;
use crate::{Class, Findings, Selection};

/// What the windows so far have said.
#[derive(Default)]
pub(super) struct WholeSound {
    /// The sum of each class's scores times their windows' seconds, by its index.
    sums: Vec<Option<f64>>,
    wake_words: Vec<crate::answer::Class>,
    duration: std::time::Duration,
    seconds: f64,
    /// The window in which the wake word was first heard.
    first_heard: Option<Part>,
}

impl WholeSound {
    /// Whether `window` is of a kind that can be summed up.
    pub(super) fn takes(window: &Prediction) -> bool {
        matches!((window.part(), window.findings()), (Some(Part::Window { .. }), Some(Findings::Classes(_))))
    }

    pub(super) fn add(&mut self, window: &Prediction) {
        // The last window can be nearly all padding.
        let seconds = if let Some(Part::Window { start_s, end_s }) = window.part() { end_s - start_s } else { 0.0 };
        let outputs = Vec::from_iter(window.outputs().map(|(_, bytes)| bytes));
        let all = Selection { top: Some(usize::MAX), ..Selection::default() };
        if let Some(Findings::Classes(classes)) = window.task.as_ref().map(|task| task.decode(&outputs, all)) {
            for Class { index, score } in classes {
                self.sums.resize(self.sums.len().max(index + 1), None);
                *self.sums[index].get_or_insert(0.0) += score * seconds;
            }
        }
        self.wake_words.extend_from_slice(window.wake_words());
        self.duration += window.duration();
        self.seconds += seconds;
        if !window.wake_words().is_empty() {
            self.first_heard = self.first_heard.or(window.part());
        }
    }

    /// The `last` window, with the mean scores of all, or with each time that the wake word was heard.
    pub(super) fn finish(self, mut last: Prediction, predictor: &Predictor) -> Prediction {
        if let Some(Part::Window { start_s, .. }) = &mut last.context.part {
            *start_s = 0.0;
        }
        last.invocation.duration = self.duration;
        if let Some(wake_words) = &mut last.answers.wake_words {
            *wake_words = self.wake_words;
            last.context.part = self.first_heard.or(last.context.part);
            return last;
        }
        let mean = |(index, sum): (usize, &Option<f64>)| Some(Class { index, score: (*sum)? / self.seconds });
        let findings =
            Findings::Classes(best_classes(&mut self.sums.iter().enumerate().filter_map(mean), predictor.selection));
        last.answers = predictor.answers(&findings, &last.context);
        last.findings = Some(findings);
        last
    }
}
