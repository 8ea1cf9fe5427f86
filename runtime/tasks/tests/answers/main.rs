//! Recognizing tasks, and decoding their outputs.

mod heads;

use std::io::{Cursor, Write};

use edgerun_session::{Model, Quantization, TensorInfo, TensorType};
use edgerun_tasks::{Error, Findings, Frame, Selection, Task, TaskKind};
use edgerun_test_support::{Builtin, Field, ModelBuilder, sample};

/// A model with a picture of 32 x 32 in, and these floats out.
struct Network {
    file: Vec<u8>,
    outputs: Vec<TensorInfo>,
}

fn floats(shape: &[usize]) -> TensorInfo {
    TensorInfo::new("", TensorType::Float32, shape, None)
}

impl Network {
    fn new(shapes: &[&[usize]]) -> Self {
        Self::ending(shapes, |model, input, outputs| _ = model.operator(Builtin::ADD, &[input], outputs))
    }

    fn ending(shapes: &[&[usize]], add_operators: impl Fn(&mut ModelBuilder, i32, &[i32])) -> Self {
        let mut model = ModelBuilder::default();
        let input = model.tensor(TensorType::Float32, &[]);
        let outputs = Vec::from_iter(shapes.iter().map(|_| model.tensor(TensorType::Float32, &[])));
        add_operators(&mut model, input, &outputs);
        Self { file: model.finish(&[input], &outputs), outputs: shapes.iter().map(|shape| floats(shape)).collect() }
    }

    fn with_deflated(mut self, name: &str, text: &str) -> Self {
        let mut file = Cursor::new(self.file);
        file.set_position(file.get_ref().len() as u64);
        let mut archive = zip::ZipWriter::new(file);
        let deflated = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
        archive.start_file(name, deflated).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
        self.file = archive.finish().unwrap().into_inner();
        self
    }

    fn model(&self) -> Model {
        Model::from_bytes(self.file.clone()).unwrap()
    }

    fn task(&self) -> Option<Task> {
        Task::recognize(&self.model(), &[floats(&[1, 32, 32, 3])], &self.outputs)
    }

    fn named(&self, kind: TaskKind) -> Result<Task, Error> {
        Task::of_kind(kind, &self.model(), &[floats(&[1, 32, 32, 3])], &self.outputs)
    }
}

fn decode(task: &Task, outputs: &[&[f32]]) -> Findings {
    let bytes = Vec::from_iter(
        outputs.iter().map(|values| Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()))),
    );
    task.decode(&Vec::from_iter(bytes.iter().map(Vec::as_slice)), Selection::default())
}

/// Class, score and box, with the box in pixels of the input.
fn boxes(task: &Task, outputs: &[&[f32]]) -> Vec<(usize, f32, [f32; 4])> {
    let Findings::Detections(found) = decode(task, outputs) else { panic!("{task:?}") };
    found.iter().map(|found| (found.index, found.score, found.bounds.map(|edge| (edge * 32.0).round()))).collect()
}

fn sample_task(change: impl Fn(&mut Vec<u8>), shape: &[usize]) -> Option<Result<Task, Error>> {
    let mut file = std::fs::read(sample("model.tflite")).unwrap();
    change(&mut file);
    let model = Model::from_bytes(file).unwrap();
    let scores =
        TensorInfo::new("", TensorType::Int8, shape, Some(Quantization { scale: 1.0 / 256.0, zero_point: -128 }));
    Task::recognize(&model, &[], &[scores]).map(|mut task| task.load_embedded_labels(&model).map(|()| task))
}

#[test]
fn classes_are_ranked_with_embedded_labels_and_real_scores() {
    let task = sample_task(|_| {}, &[1, 8]).unwrap().unwrap();
    let ranked = |top, threshold| {
        let mut selection = Selection::default();
        (selection.top, selection.threshold) = (top, threshold);
        let output = [-128, -64, -128, -128, 0, -128, -128, -64].map(i8::cast_unsigned);
        let Findings::Classes(classes) = task.decode(&[&output], selection) else { panic!() };
        Vec::from_iter(classes.iter().map(|class| (task.labels().get(class.index).unwrap(), class.score)))
    };
    assert_eq!(ranked(Some(2), None), [("grass", 0.5), ("cat", 0.25)]);
    assert_eq!(ranked(None, Some(0.25)), [("grass", 0.5), ("cat", 0.25), ("tissue", 0.25)]);
    assert_eq!([ranked(None, None).len(), ranked(Some(100), None).len()], [5, 8]);
}

#[test]
fn a_softmax_without_metadata_has_classes_without_labels() {
    let hide = |file: &mut Vec<u8>| {
        let name = file.windows(15).position(|bytes| bytes == b"TFLITE_METADATA").unwrap();
        file[name] = b'_';
    };
    let task = sample_task(hide, &[1, 8]).unwrap().unwrap();
    assert_eq!((task.kind(), task.labels().get(0)), (TaskKind::Classify, None));
}

#[test]
fn embedded_labels_that_are_missing_or_do_not_fit_are_reported() {
    assert!(matches!(sample_task(|_| {}, &[1, 9]), Some(Err(Error::LabelCount { labels: 8, classes: 9 }))));
    assert!(matches!(
        sample_task(|file| file.truncate(file.len() - 30), &[1, 8]),
        Some(Err(Error::EmbeddedLabels { .. }))
    ));
}

#[test]
fn nan_is_never_the_best_class() {
    let task = Network::new(&[&[2]]).named(TaskKind::Classify).unwrap();
    let Findings::Classes(classes) = decode(&task, &[&[f32::NAN, -1.0]]) else { panic!() };
    assert_eq!(Vec::from_iter(classes.iter().map(|class| (class.index, class.score))), [(1, -1.0)]);
}

/// The label and the score of each class, to three decimals.
fn ranking<'a>(task: &'a Task, scores: &[f32]) -> Vec<(Option<&'a str>, f64)> {
    let Findings::Classes(classes) = decode(task, &[scores]) else { panic!("{task:?}") };
    classes.iter().map(|class| (task.labels().get(class.index), (class.score * 1000.0).round() / 1000.0)).collect()
}

fn ending_in(operator: Builtin, shape: &[usize]) -> Network {
    Network::ending(&[shape], |model, input, outputs| _ = model.operator(operator, &[input], outputs))
}

#[test]
fn one_score_with_two_labels_is_a_choice_between_them() {
    for (operator, score) in [(Builtin::LOGISTIC, 0.25), (Builtin::FULLY_CONNECTED, -(3.0_f32.ln()))] {
        let network = ending_in(operator, &[1, 1]);
        assert!(network.task().is_none());
        let mut task = network.named(TaskKind::Classify).unwrap();
        task.load_labels(&b"no\nyes\n"[..]).unwrap();
        assert_eq!(ranking(&task, &[score]), [(Some("no"), 0.75), (Some("yes"), 0.25)]);
        task.load_labels(&b"label\nonly\n"[..]).unwrap();
        assert_eq!(ranking(&task, &[0.25]), [(Some("only"), 0.25)]);
    }
    let mut task = ending_in(Builtin::TANH, &[1, 1]).named(TaskKind::Classify).unwrap();
    assert!(matches!(task.load_labels(&b"no\nyes\n"[..]), Err(Error::LabelCount { labels: 2, classes: 1 })));
}

#[test]
fn log_probabilities_are_given_as_probabilities() {
    let task = ending_in(Builtin::LOG_SOFTMAX, &[1, 2]).task().unwrap();
    assert_eq!(ranking(&task, &[0.2_f32.ln(), 0.8_f32.ln()]), [(None, 0.8), (None, 0.2)]);
}

#[test]
fn the_list_of_a_linear_layer_is_guessed_to_be_logits() {
    let convolution = |side, activation| {
        Network::ending(&[&[1, 2]], |model, input, outputs| {
            let filter = model.tensor(TensorType::Float32, &[2, side, side, 8]);
            let map = model.apply(Builtin::CONV_2D, &[input, filter], TensorType::Float32);
            model.options(1, &[(3, Field::Byte(activation))]);
            model.operator(Builtin::RESHAPE, &[map], outputs);
        })
    };
    for network in [ending_in(Builtin::FULLY_CONNECTED, &[1, 2]), convolution(1, 0)] {
        let mut task = network.task().unwrap();
        assert_eq!((task.is_guess(), ranking(&task, &[-1.0, 3.0])), (true, vec![(None, 3.0), (None, -1.0)]));
        task.load_labels(&b"a\nb\n"[..]).unwrap();
        assert!(!task.is_guess());
    }
    let autoencoder = ending_in(Builtin::FULLY_CONNECTED, &[1, 32 * 32 * 3]);
    assert!([convolution(3, 0), convolution(1, 1), autoencoder].iter().all(|network| network.task().is_none()));
}

#[test]
fn shapes_that_prove_nothing_have_no_task() {
    let cases: [&[&[usize]]; 6] = [
        &[&[1, 10]],
        &[&[1, 32, 32, 3]],
        &[&[1, 32, 32, 1]],
        &[&[1, 1, 1, 1280]],
        &[&[1, 84, 100]],
        &[&[1, 20, 4], &[1, 20, 91]],
    ];
    for shapes in cases {
        assert!(Network::new(shapes).task().is_none(), "{shapes:?}");
    }
    let message = Network::new(&[&[2, 2]]).named(TaskKind::Classify).unwrap_err().to_string();
    assert_eq!(
        message,
        "the task classify needs one output that is a list of scores, and this model gives float32[2, 2]"
    );
}

#[test]
fn an_ssd_is_decoded_in_every_order_of_its_outputs() {
    let shapes: [&[usize]; 4] = [&[1, 4, 4], &[1, 4], &[1, 4], &[1]];
    let corners = [0.25, 0.5, 0.75, 1.0].repeat(4);
    // The last row lies past the count, and the third below the threshold.
    let values: [&[f32]; 4] = [&corners, &[1.0, 0.0, 1.0, 1.0], &[0.5, 1.0, 0.25, 1.0], &[3.0]];
    let orders = (0..256_usize).map(|code| [0, 2, 4, 6].map(|shift| code >> shift & 3));
    for order in orders.filter(|order| (0..4).all(|role| order.contains(&role))) {
        let network = Network::ending(&order.map(|role| shapes[role]), |model, input, outputs| {
            let own = [0, 1, 2, 3].map(|role| outputs[order.iter().position(|&at| at == role).unwrap()]);
            let scores = model.tensor(TensorType::Float32, &[]);
            model.custom("TFLite_Detection_PostProcess", &[], &[input], &[own[0], own[1], scores, own[3]]);
            model.operator(Builtin::QUANTIZE, &[scores], &[own[2]]);
        });
        let corners = [16.0, 8.0, 32.0, 24.0];
        assert_eq!(
            boxes(&network.task().unwrap(), &order.map(|role| values[role])),
            [(0, 1.0, corners), (1, 0.5, corners)],
            "{order:?}"
        );
    }
}

/// Two boxes of class 1 that overlap, one of class 0 in the same place, and two that make no sense.
const CANDIDATES: [[f32; 6]; 5] = [
    [0.52, 0.5, 0.5, 0.25, 0.0, 0.5],
    [0.5, 0.5, 0.5, 0.25, 0.125, 0.75],
    [0.5, 0.5, 0.5, 0.25, 0.375, 0.0],
    [f32::NAN, 0.5, 0.5, 0.5, 1.0, 0.0],
    [0.5, 0.5, -0.5, 0.5, 1.0, 0.0],
];
const SURVIVORS: [(usize, f32, [f32; 4]); 2] =
    [(1, 0.75, [8.0, 12.0, 24.0, 20.0]), (0, 0.375, [8.0, 12.0, 24.0, 20.0])];

#[test]
fn yolo_v8_is_suppressed_within_each_class_in_fractions_or_pixels() {
    for unit in [1.0, 32.0] {
        let value =
            |at: usize| CANDIDATES.get(at % 21).map_or(0.0, |row| row[at / 21] * if at / 21 < 4 { unit } else { 1.0 });
        let task = Network::new(&[&[1, 6, 21]]).task().unwrap();
        assert_eq!(boxes(&task, &[&Vec::from_iter((0..126).map(value))]), SURVIVORS);
    }
}

#[test]
fn yolo_v5_multiplies_by_its_objectness() {
    let mut values =
        CANDIDATES.map(|[x, y, width, height, a, b]| [x, y, width, height, 0.5, 2.0 * a, 2.0 * b]).concat();
    values.resize(63 * 7, 0.0);
    assert_eq!(boxes(&Network::new(&[&[1, 63, 7]]).task().unwrap(), &[&values]), SURVIVORS);
}

#[test]
fn a_split_yolo_measures_from_the_middle_of_a_cell() {
    let (mut bins, mut logits) = ([0.0; 21 * 64], [-9.0; 21 * 2]);
    // The second cell of stride 16 is centred on 24, 8. Its left edge lies halfway between bins 0 and 1.
    for at in [0, 1, 16, 32, 48 + 1] {
        bins[17 * 64 + at] = 50.0;
    }
    logits[17 * 2 + 1] = 0.0;
    let task = Network::new(&[&[1, 21, 1], &[1, 21, 2], &[1, 21, 64]]).task().unwrap();
    assert_eq!(boxes(&task, &[&[0.0; 21], &logits, &bins]), [(1, 0.5, [16.0, 8.0, 24.0, 24.0])]);
}

#[test]
fn ultralytics_metadata_gives_the_task_and_the_names() {
    let forms = [
        ("metadata.json", r#"{"task": "detect", "end2end": true, "names": {"0": "ant", "1": "bee's"}}"#),
        (
            "temp_meta.txt",
            r#"{'task': 'detect', 'args': {'nms': True, 'data': None}, 'names': {0: 'ant', 1: "bee's"}}"#,
        ),
    ];
    for (name, text) in forms {
        let network = Network::new(&[&[1, 2, 6]]).with_deflated(name, text);
        let mut task = network.task().unwrap();
        task.load_embedded_labels(&network.model()).unwrap();
        assert_eq!(task.labels().get(1), Some("bee's"));
        assert_eq!(
            boxes(&task, &[&[0.25, 0.5, 0.75, 1.0, 0.5, 1.0].repeat(2)]),
            [(1, 0.5, [8.0, 16.0, 24.0, 32.0]); 2]
        );
    }
    assert!(Network::new(&[&[1, 56, 21]]).with_deflated("metadata.json", r#"{"task": "depth"}"#).task().is_none());
}

#[test]
fn a_detector_drops_the_background_from_its_labels() {
    let mut task = Network::new(&[&[1, 2, 4], &[1, 2], &[1, 2], &[1]]).named(TaskKind::Ssd).unwrap();
    for text in ["???\nant\n", "0 background\n1 ant\n", "ant\n", "item { id: 1 name: 'ant' }"] {
        task.load_labels(text.as_bytes()).unwrap();
        assert_eq!(task.labels().get(0), Some("ant"), "{text}");
    }
}

#[test]
fn a_mask_is_summed_up_by_class() {
    let scores = (0..32 * 32).flat_map(|cell| if cell % 32 >= 24 { [0.0, 1.0] } else { [1.0, 0.0] });
    let Findings::Mask(mask) = decode(&Network::new(&[&[1, 32, 32, 2]]).task().unwrap(), &[&Vec::from_iter(scores)])
    else {
        panic!()
    };
    let segments =
        Vec::from_iter(mask.segments(&Frame::whole([64, 10])).iter().map(|part| (part.index, part.share, part.bounds)));
    assert_eq!(segments, [(0, 0.75, [0.0, 0.0, 0.75, 1.0]), (1, 0.25, [0.75, 0.0, 1.0, 1.0])]);
    assert_eq!([[1.0, 1.0], [1.1, 0.0]].map(|place| mask.class_at(place)), [Some(1), None]);
}

#[test]
fn poses_keep_their_confident_keypoints() {
    let mut values = [0.0; 6 * 56];
    values[56 + 15..][..3].copy_from_slice(&[0.25, 0.75, 0.5]);
    values[2 * 56 - 1] = 0.5;
    for (shape, values) in [(&[1, 6, 56][..], &values[..]), (&[1, 1, 17, 3], &values[56..][..51])] {
        let Findings::Poses(poses) = decode(&Network::new(&[shape]).task().unwrap(), &[values]) else { panic!() };
        let points =
            Vec::from_iter(poses.iter().flat_map(|pose| &pose.keypoints).map(|point| (point.index, point.place)));
        assert_eq!(points, [(5, [0.75, 0.25])]);
    }
}
