//! Poses, masks, turned boxes, centres and anchors.

use edgerun_session::{TensorInfo, TensorType};
use edgerun_tasks::{Anchors, Error, Findings, Frame, Task, TaskKind};
use edgerun_test_support::Builtin;

use crate::{Network, boxes, decode, floats};

/// YOLO's grids over 32 x 32 pixels.
const CELLS: usize = 21;

fn exported(shapes: &[&[usize]], fields: &str) -> Task {
    let network =
        Network::new(shapes).with_deflated("metadata.json", &format!(r#"{{"author": "Ultralytics", {fields}}}"#));
    network.task().unwrap()
}

/// A table that has each of `candidates` in a column, and zeros in the other cells.
fn by_column(candidates: &[&[f32]]) -> Vec<f32> {
    let value = |at: usize, cell: usize| candidates.get(cell).map_or(0.0, |values| values[at]);
    (0..candidates[0].len()).flat_map(|at| (0..CELLS).map(move |cell| value(at, cell))).collect()
}

#[test]
fn a_pose_has_its_keypoints_in_either_form_and_either_unit() {
    let fields = r#""task": "pose", "kpt_shape": [2, 3]"#;
    let grids = exported(&[&[1, 11, CELLS]], fields);
    let weaker = [0.5, 0.5, 0.5, 0.51, 0.8, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0];
    let in_fractions =
        decode(&grids, &[&by_column(&[&weaker, &[0.5, 0.5, 0.5, 0.5, 0.9, 0.25, 0.5, 1.0, 0.75, 1.0, 0.1]])]);
    let suppressed = exported(&[&[1, 1, 12]], &format!(r#"{fields}, "end2end": true"#));
    let in_pixels = decode(&suppressed, &[&[8.0, 8.0, 24.0, 24.0, 0.9, 0.0, 8.0, 16.0, 1.0, 24.0, 32.0, 0.1]]);
    assert_eq!(in_fractions, in_pixels);
    let Findings::Poses(poses) = in_pixels else { panic!() };
    assert_eq!(Vec::from_iter(poses[0].keypoints.iter().map(|point| point.place)), [[0.25, 0.5], [0.75, 1.0]]);
    assert_eq!((grids.kind(), grids.input_kind(), grids.keypoint_name(0)), (TaskKind::Pose, TaskKind::Yolo, None));
}

#[test]
fn a_table_without_metadata_is_never_read_in_silence() {
    for (width, kind) in [(56, TaskKind::Pose), (20, TaskKind::Yolo)] {
        let task = Network::new(&[&[1, width, CELLS]]).task().unwrap();
        assert!(task.kind() == kind && task.doubt().unwrap().contains("--task"));
    }
    assert_eq!(Network::new(&[&[1, 20, CELLS]]).named(TaskKind::Obb).unwrap().doubt(), None);
}

#[test]
fn a_mask_is_the_weighted_prototypes_within_its_box() {
    // The first prototype is positive in the left half, and the second in the upper.
    let value = |prototype: usize, cell: usize| if [cell % 8, cell / 8][prototype] < 4 { 1.0 } else { -1.0 };
    let last = Vec::from_iter((0..128).map(|at| value(at % 2, at / 2)));
    let first = Vec::from_iter((0..128).map(|at| value(at / 64, at % 64)));
    let table = by_column(&[&[0.5, 0.5, 0.75, 0.75, 0.9, 1.0, 0.0], &[0.8, 0.5, 0.2, 0.2, 0.8, 1.0, 0.0]]);
    for (shape, prototypes) in [([1, 8, 8, 2], last), ([1, 2, 8, 8], first)] {
        let task = exported(&[&shape, &[1, 7, CELLS]], r#""task": "segment""#);
        let Findings::Objects(objects) = decode(&task, &[&prototypes, &table]) else { panic!() };
        let [object] = &objects[..] else { panic!("the second has an empty mask") };
        let covers = |place| object.mask.as_ref().unwrap().covers(place);
        assert_eq!([[0.3, 0.8], [0.7, 0.3], [0.05, 0.5]].map(covers), [true, false, false]);
    }
}

#[test]
fn turned_boxes_hide_each_other_only_if_they_point_the_same_way() {
    let task = exported(&[&[1, 6, CELLS]], r#""task": "obb""#);
    let quarter = std::f32::consts::FRAC_PI_2;
    let bar = |score, angle| [0.5, 0.5, 0.75, 0.125, score, angle];
    let Findings::Objects(objects) =
        decode(&task, &[&by_column(&[&bar(0.9, quarter), &bar(0.8, 0.0), &bar(0.7, 0.02)])])
    else {
        panic!()
    };
    let hulls = Vec::from_iter(objects.iter().map(|object| object.detection.bounds.map(|edge| (32.0 * edge).round())));
    assert_eq!(hulls, [[14.0, 4.0, 18.0, 28.0], [4.0, 14.0, 28.0, 18.0]]);
}

#[test]
fn rt_detr_gives_centres() {
    let new = exported(&[&[1, 1, 6]], r#""task": "detect", "head": "RTDETRDecoder""#);
    assert_eq!(boxes(&new, &[&[0.5, 0.5, 0.25, 0.5, 0.9, 2.0]]), [(2, 0.9, [12.0, 8.0, 20.0, 24.0])]);
    let old = exported(&[&[1, 1, 7]], r#""task": "detect", "description": "Ultralytics rt-detr-l model""#);
    assert_eq!(boxes(&old, &[&[0.5, 0.5, 0.25, 0.5, 0.1, 0.2, 0.9]]), [(2, 0.9, [12.0, 8.0, 20.0, 24.0])]);
}

#[test]
fn fomo_joins_cells_that_touch() {
    let network = Network::ending(&[&[1, 4, 4, 3]], |model, input, outputs| {
        _ = model.operator(Builtin::SOFTMAX, &[input], outputs)
    });
    let mut scores = [0.0; 48];
    for (cell, class, score) in [(0, 1, 0.6), (5, 1, 0.8), (6, 2, 0.7), (15, 1, 0.9), (12, 0, 1.0)] {
        scores[3 * cell + class] = score;
    }
    let mut task = network.task().unwrap();
    let corner = (1, 0.9, [24.0, 24.0, 32.0, 32.0]);
    let other_class = (2, 0.7, [16.0, 8.0, 24.0, 16.0]);
    assert_eq!(boxes(&task, &[&scores]), [corner, (1, 0.8, [0.0, 0.0, 16.0, 16.0]), other_class]);
    task.load_labels(&b"bolt\nnut"[..]).unwrap();
    task.keep_classes(&["Nut"]).unwrap();
    assert_eq!(boxes(&task, &[&scores]), [other_class]);
}

#[test]
fn a_class_map_may_have_any_integer_type_and_any_spare_axes() {
    for element in [TensorType::Uint8, TensorType::Int8, TensorType::Int16, TensorType::Uint32, TensorType::Int64] {
        for shape in [&[32, 32][..], &[1, 32, 32], &[1, 1, 32, 32], &[1, 32, 32, 1]] {
            let network =
                Network { outputs: vec![TensorInfo::new("", element, shape, None)], ..Network::new(&[shape]) };
            let bytes = element.bits() / 8;
            let map =
                Vec::from_iter((0..1024 * bytes).map(|at| if at < 256 * bytes && at % bytes == 0 { 7 } else { 0 }));
            let Findings::Mask(mask) = network.task().unwrap().decode(&[&map], Default::default()) else { panic!() };
            let segments = mask.segments(&Frame::whole([32, 32]));
            assert_eq!((segments[1].index, segments[1].share), (7, 0.25), "{element} {shape:?}");
        }
    }
}

#[test]
fn posenet_without_its_decoder_finds_one_person() {
    let task = Network::new(&[&[1, 3, 3, 17], &[1, 3, 3, 34], &[1, 3, 3, 64]]).task().unwrap();
    let mut heatmaps = [-9.0; 9 * 17];
    let mut offsets = [0.0; 9 * 34];
    // All keypoints are in the middle cell of the upper row, and the nose lies 8 pixels below it and 4 to its left.
    heatmaps[17..34].fill(9.0);
    offsets[34] = 8.0;
    offsets[34 + 17] = -4.0;
    let Findings::Poses(poses) = decode(&task, &[&heatmaps, &offsets, &[0.0; 9 * 64]]) else { panic!() };
    assert_eq!([0, 1].map(|index| poses[0].keypoints[index].place), [[0.375, 0.25], [0.5, 0.0]]);
}

fn anchored(shapes: &[&[usize]], anchors: &str) -> Result<Task, Error> {
    let network = Network::new(shapes);
    Task::with_anchors(
        &Anchors::read(anchors.as_bytes())?,
        &network.model(),
        &[floats(&[1, 32, 32, 3])],
        &network.outputs,
    )
}

#[test]
fn anchors_in_another_order_or_with_a_gap_are_refused() {
    let refusal = |text: &str| Anchors::read(text.as_bytes()).err().map(|error| error.to_string());
    for headings in ["h,w,y_center,x_center", "x,y,h,w", "xmin,ymin,xmax,ymax"] {
        assert!(refusal(&format!("{headings}\n0.5,0.5,1,1\n")).unwrap().contains("its columns are"), "{headings}");
    }
    assert_eq!(refusal("y_center,x_center,h,w\n0.5,0.5,1,1\n"), None);
    assert!(refusal("x,y,w,h\n0.5,n/a,1,1\n0.5,0.5,1,1\n").unwrap().contains("line 2"));
}

#[test]
fn blazeface_corrects_its_anchors_in_pixels() {
    let task = anchored(&[&[1, 2, 1], &[1, 2, 6]], "x,y\n0.25,0.25\n0.75,0.25\n").unwrap();
    let found = decode(&task, &[&[-9.0, 9.0], &[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -8.0, 8.0, 8.0, 16.0, 4.0, 0.0]]);
    let Findings::Objects(faces) = found else { panic!() };
    assert_eq!((faces[0].detection.bounds, faces[0].keypoints[0].place), ([0.375, 0.25, 0.625, 0.75], [0.875, 0.25]));
}

#[test]
fn an_ssd_follows_the_order_of_its_anchors() {
    let shapes: &[&[usize]] = &[&[1, 2, 4], &[1, 2, 3]];
    let twice = 5.0 * 2_f32.ln();
    let scores = [9.0, -9.0, -9.0, -9.0, -9.0, 30.0];
    let expected = [(1, 1.0, [12.0, 8.0, 28.0, 24.0])];
    let y_first = anchored(shapes, "0.5 0.25 0.5 0.25\n0.5 0.75 0.5 0.25").unwrap();
    assert_eq!(boxes(&y_first, &[&[0.0, 0.0, 0.0, 0.0, 0.0, -5.0, 0.0, twice], &scores]), expected);
    let x_first_in_pixels = anchored(shapes, "8;16;8;16\n24,0;16;8;16").unwrap();
    assert_eq!(boxes(&x_first_in_pixels, &[&[0.0, 0.0, 0.0, 0.0, -5.0, 0.0, twice, 0.0], &scores]), expected);
    assert!(matches!(anchored(shapes, "1 2 3 4"), Err(Error::AnchorCount { anchors: 1, rows: 2 })));
    assert!(matches!(anchored(shapes, "1 2 3 4\n1 2 3"), Err(Error::Anchors(_))));
    assert!(matches!(Network::new(shapes).named(TaskKind::Ssd), Err(Error::NeedsAnchors)));
}

#[test]
fn mediapipes_detectors_have_their_anchors_in_their_metadata() {
    use edgerun_test_support::Field::{Byte, Bytes, Float, Table, Tables, Text};
    use edgerun_test_support::flatbuffer;

    let numbered = |first: u16, values: [f32; 4]| Vec::from_iter((first..).zip(values.map(Float)));
    let anchors = Tables(vec![numbered(0, [0.25, 0.5, 0.25, 0.5]), numbered(0, [0.75, 0.5, 0.25, 0.5])]);
    let decoding = numbered(6, [1.0; 4]).into_iter().chain([(10, Byte(1))]).collect();
    let options = flatbuffer(&[(1, Table(vec![(0, Table(vec![(0, anchors)]))])), (2, Table(decoding))], Some("V001"));
    let entry = vec![(0, Text("DETECTOR_METADATA".into())), (1, Bytes(options))];
    let metadata = flatbuffer(&[(3, Tables(vec![vec![(9, Tables(vec![entry]))]]))], Some("M001"));
    let network = Network::ending(&[&[1, 2, 2], &[1, 2, 4]], |model, input, outputs| {
        model.operator(Builtin::ADD, &[input], outputs);
        model.metadata("TFLITE_METADATA", &metadata);
    });
    let corrections = [0.0, 0.0, 0.0, 0.0, 0.0, -0.5, 0.0, 2_f32.ln()];
    assert_eq!(
        boxes(&network.task().unwrap(), &[&[0.0, 0.0, 0.9, 0.1], &corrections]),
        [(0, 0.9, [12.0, 8.0, 28.0, 24.0])]
    );
}
