//! PosenetDecoderOp, which turns the maps of PoseNet and BodyPix into people.
//!
//! The method is that of Papandreou et al., "PersonLab" (2018), with the constants of libcoral.

mod decoder;
mod maps;

use decoder::{Candidate, Decoder, EDGES, KEYPOINTS, Pose, Settings};
use maps::Map;

use super::output_of;
use crate::ops::prelude::*;

pub(super) const POSENET_DECODER: Implementation = Implementation::new(lower, &[Kernel::new("pose decoder", run)]);

/// The channels of the inputs: heat maps, and then short, middle and long offsets. Only BodyPix has the last.
const CHANNELS: [usize; 4] = [KEYPOINTS, 2 * KEYPOINTS, 4 * EDGES.len(), 2 * KEYPOINTS];

operation! {
    struct DecodePoses {
        reads { maps: [Operand; 4] }
        writes {
            points: Operand,
            point_scores: Operand,
            scores: Operand,
            count: Operand,
            masks: Operand,
            candidates: Operand,
            poses: Operand,
        }
        parameters {
            size: [u32; 2],
            /// From what each map stores to logits, or to offsets in cells.
            mappings: [Affine; 4],
            settings: Settings,
        }
    }
}

fn lower(op: &mut Lowering) -> Result<()> {
    op.never_fold();
    let options = super::Settings::of(op)?;
    let rows = options.positive("max_detections")?;
    let stride = options.positive("stride")? as f32;
    let settings = Settings {
        threshold: options.number("score_threshold")? as f32,
        radius: options.number("nms_radius")? as f32 / stride,
        stride,
    };
    let [_, height, width, _] = op.input(0)?.dimensions()?;
    let has_masks = op.operator.inputs.len() > 3;
    let mut maps = [Operand::EMPTY; 4];
    let mut mappings = [Affine::zeroed(); 4];
    for position in 0..3 + usize::from(has_masks) {
        let map = op.input(position)?;
        let fits = *map.shape == [1, height, width, CHANNELS[position] as u32];
        ensure(fits, map.wrong_shape("the size of the heat maps, and 17, 34, 64 and 34 channels in turn"))?;
        let stored = match map.element {
            TensorType::Float32 => Affine { scale: 1.0, zero_point: 0 },
            TensorType::Uint8 => map.affine()?,
            _ => return Err(map.wrong_type("float32 or uint8")),
        };
        maps[position] = map.operand;
        mappings[position] = Affine { scale: stored.scale * if position == 0 { 1.0 } else { 1.0 / stride }, ..stored };
    }
    let roots = u64::from(height * width) * KEYPOINTS as u64;
    // Each root may be compared with every pose, and followed along every edge. Each pose meets every other.
    op.add_work((roots + u64::from(rows) * KEYPOINTS as u64).saturating_mul(u64::from(rows) + 1000));
    let float = TensorType::Float32;
    let decode = DecodePoses {
        maps,
        points: output_of(op, 0, float, &[1, rows, KEYPOINTS as u32, 2])?,
        point_scores: output_of(op, 1, float, &[1, rows, KEYPOINTS as u32])?,
        scores: output_of(op, 2, float, &[1, rows])?,
        count: output_of(op, 3, float, &[1])?,
        masks: if has_masks { output_of(op, 4, float, &[1, rows, height, width])? } else { Operand::EMPTY },
        candidates: op.scratch(roots * size_of::<Candidate>() as u64)?,
        poses: op.scratch(u64::from(rows) * size_of::<Pose>() as u64)?,
        size: [height, width],
        mappings,
        settings,
    };
    op.emit(REFERENCE, &decode)
}

fn run(call: Call) -> Outcome {
    let step: DecodePoses = call.operation();
    let mut stop = call.stop();
    let (reads, [points, point_scores, scores, count, masks, candidates, poses]) =
        call.open([step.points, step.point_scores, step.scores, step.count, step.masks, step.candidates, step.poses]);
    let [heat, short, middle, long] = core::array::from_fn(|position| {
        Map::new(reads.bytes(step.maps[position]), step.size, CHANNELS[position], step.mappings[position])
    });
    let decoder = Decoder { heat, short, middle, settings: step.settings };
    let poses = decoder.find_poses(typed(candidates), typed(poses), &mut stop);

    for output in [&mut *points, point_scores, scores, masks] {
        output.fill(0);
    }
    for (row, pose) in poses.iter().enumerate() {
        typed(points)[row] = pose.points;
        typed(point_scores)[row] = pose.point_scores;
        typed(scores)[row] = pose.score;
    }
    typed(count)[0] = poses.len() as f32;
    if !masks.is_empty() {
        decoder.mark_masks(&long, poses, typed(masks), &mut stop);
    }
    DONE
}
