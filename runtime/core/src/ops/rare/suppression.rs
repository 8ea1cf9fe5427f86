//! NON_MAX_SUPPRESSION_V4 and V5, which keep the best boxes that do not overlap.

use edgerun_kernels::Input;

use super::heap::{Heap, Scored};
use super::{float_input, output_of, positive};
use crate::ops::prelude::*;

operation! {
    struct Suppress {
        reads {
            boxes: Operand,
            scores: Operand,
            wanted: Operand,
            overlap_threshold: Operand,
            score_threshold: Operand,
            /// That of soft suppression. V4 has none.
            sigma: Operand,
        }
        writes { kept: Operand, kept_scores: Operand, count: Operand, candidates: Operand }
    }
}

/// V4, or with `SOFT`, V5.
pub(super) const fn suppression<const SOFT: bool>() -> Implementation {
    const KERNELS: &[Kernel] = &[Kernel::new("suppression", run)];
    Implementation::new(|op| lower(op, SOFT), KERNELS)
}

fn lower(op: &mut Lowering, is_soft: bool) -> Result<()> {
    op.never_fold();
    let boxes = float_input(op, 0)?;
    let scores = float_input(op, 1)?;
    let [box_count] = scores.dimensions()?;
    ensure(*boxes.shape == [box_count, 4], boxes.wrong_shape("4 values for each score"))?;
    let wanted = op.int(2)?;
    ensure(wanted != 0, crate::lower::NO_ELEMENTS)?;
    let rows = positive("number of boxes to keep", wanted)?;
    op.add_work(u64::from(box_count) * u64::from(rows.min(box_count) + box_count.ilog2()));
    let suppress = Suppress {
        boxes: boxes.operand,
        scores: scores.operand,
        wanted: op.input(2)?.of_type(TensorType::Int32)?.scalar()?.operand,
        overlap_threshold: float_input(op, 3)?.scalar()?.operand,
        score_threshold: float_input(op, 4)?.scalar()?.operand,
        sigma: if is_soft { float_input(op, 5)?.scalar()?.operand } else { Operand::EMPTY },
        kept: output_of(op, 0, TensorType::Int32, &[rows])?,
        kept_scores: if is_soft { output_of(op, 1, TensorType::Float32, &[rows])? } else { Operand::EMPTY },
        count: output_of(op, 1 + usize::from(is_soft), TensorType::Int32, &[])?,
        candidates: op.scratch(u64::from(box_count) * size_of::<Candidate>() as u64)?,
    };
    op.emit(REFERENCE, &suppress)
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Candidate {
    index: u32,
    score: f32,
    /// How many of the kept boxes it has been compared with.
    compared: u32,
}

impl Scored for Candidate {
    fn score(&self) -> f32 {
        self.score
    }
}

/// The intersection over the union of two boxes, each `[y, x, y, x]` with its corners in either order.
fn overlap(boxes: [[f32; 4]; 2]) -> f32 {
    let [a, b] = boxes.map(|[y1, x1, y2, x2]| [y1.min(y2), x1.min(x2), y1.max(y2), x1.max(x2)]);
    let [area_a, area_b] = [a, b].map(|[top, left, bottom, right]| (bottom - top) * (right - left));
    if area_a <= 0.0 || area_b <= 0.0 {
        return 0.0;
    }
    let height = (a[2].min(b[2]) - a[0].max(b[0])).max(0.0);
    let width = (a[3].min(b[3]) - a[1].max(b[1])).max(0.0);
    height * width / (area_a + area_b - height * width)
}

struct Rules<'a> {
    boxes: Input<'a, [f32; 4]>,
    overlap_threshold: f32,
    score_threshold: f32,
    sigma: f32,
}

impl Rules<'_> {
    /// The score that `candidate` has left beside the `kept` boxes that it has not met yet, unless one suppresses it.
    fn rescore(&self, candidate: Candidate, kept: &[u32]) -> Option<f32> {
        let mut score = candidate.score;
        for &other in kept[candidate.compared as usize..].iter().rev() {
            let overlap = overlap([candidate.index, other].map(|index| self.boxes[index as usize].get()));
            if overlap >= self.overlap_threshold {
                return None;
            }
            if self.sigma > 0.0 {
                score *= libm::expf(-0.5 / self.sigma * overlap * overlap);
            }
            if score <= self.score_threshold {
                break;
            }
        }
        Some(score)
    }
}

fn run(call: Call) -> Outcome {
    let step: Suppress = call.operation();
    let mut stop = call.stop();
    let (reads, [kept, kept_scores, count, candidates]) =
        call.open([step.kept, step.kept_scores, step.count, step.candidates]);
    let scalar = |operand| reads.get::<f32>(operand).first().map_or(0.0, |value| value.get());
    let rules = Rules {
        boxes: reads.get(step.boxes),
        overlap_threshold: scalar(step.overlap_threshold),
        score_threshold: scalar(step.score_threshold),
        sigma: scalar(step.sigma),
    };
    ensure(rules.sigma >= 0.0, Problem::Invalid("the sigma of soft suppression is negative"))?;
    kept.fill(0);
    kept_scores.fill(0);
    let kept = typed::<u32>(kept);
    let kept_scores = kept_scores.as_chunks_mut().0;

    let mut queue = Heap::new(typed(candidates));
    for (score, index) in reads.get::<f32>(step.scores).iter().zip(0..) {
        if score.get() > rules.score_threshold {
            queue.push(Candidate { index, score: score.get(), compared: 0 });
        }
    }
    let wanted = reads.get::<i32>(step.wanted)[0].get().max(0) as usize;
    let wanted = wanted.min(kept.len()).min(queue.len());
    let mut found = 0;
    while found < wanted
        && !stop.is_due_after(found + 1)
        && let Some(candidate) = queue.pop()
    {
        let Some(score) = rules.rescore(candidate, &kept[..found]) else { continue };
        let compared = found as u32;
        if score == candidate.score {
            kept[found] = candidate.index;
            kept_scores.get_mut(found).into_iter().for_each(|slot| *slot = score.to_le_bytes());
            found += 1;
        }
        // As in LiteRT, a kept box goes back too. It then overlaps itself, and leaves, unless it has no area.
        if score > rules.score_threshold {
            queue.push(Candidate { score, compared, ..candidate });
        }
    }
    typed::<u32>(count)[0] = found as u32;
    DONE
}
