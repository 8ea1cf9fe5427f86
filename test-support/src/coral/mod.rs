//! The compiled models of the Coral tests: Google's where `../shared` has them, and otherwise generated ones.
//!
//! A generated model has the structure of the published one that it replaces, but random instructions and weights.
//! Only the simulated stick can run it.

mod graphs;
mod package;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fmt, fs, process};

pub use graphs::with_two_operators;

use crate::published;

/// A model that the tests need, in its published and its generated form.
#[derive(Clone, Copy)]
pub struct CoralModel {
    published_stem: &'static str,
    generated_stem: &'static str,
    generate: fn() -> Vec<u8>,
}

/// Takes a picture of 128 pixels a side, and has no operators for the CPU.
pub const CLASSIFIER: CoralModel = CoralModel {
    published_stem: "mobilenet_v1_0.25_128_quant_edgetpu",
    generated_stem: "classifier_edgetpu",
    generate: graphs::classifier,
};

/// The uncompiled twin of [`CLASSIFIER`].
pub const TWIN: CoralModel =
    CoralModel { published_stem: "mobilenet_v1_0.25_128_quant", generated_stem: "classifier", generate: graphs::twin };

/// Classifiers whose weights fit on the chip together. The second takes 160 pixels a side.
pub const CO_COMPILED: [CoralModel; 2] = [
    CoralModel {
        published_stem: "mobilenet_v1_0.25_128_quant_cocompiled_with_3quant_edgetpu",
        generated_stem: "small_cocompiled_edgetpu",
        generate: || graphs::co_compiled(128),
    },
    CoralModel {
        published_stem: "mobilenet_v1_0.5_160_quant_cocompiled_with_3quant_edgetpu",
        generated_stem: "large_cocompiled_edgetpu",
        generate: || graphs::co_compiled(160),
    },
];

/// Has a tiled output, and operators for the CPU after it.
pub const DEEPLAB: CoralModel = CoralModel {
    published_stem: "deeplabv3_mnv2_pascal_quant_edgetpu",
    generated_stem: "segmenter_edgetpu",
    generate: graphs::segmenter,
};

/// A segmenter that spills activations into the host's memory.
pub const DEEPLAB_WITH_SCRATCH: CoralModel = CoralModel {
    published_stem: "deeplab_mobilenet_edgetpu_slim_cityscapes_quant_edgetpu",
    generated_stem: "spilling_segmenter_edgetpu",
    generate: graphs::spilling_segmenter,
};

/// Has incomplete hints, so the driver refuses it.
pub const LSTM: CoralModel = CoralModel {
    published_stem: "keras_lstm_mnist_ptq_edgetpu",
    generated_stem: "incomplete_edgetpu",
    generate: graphs::incomplete,
};

/// Has int8 tensors, operators for the CPU on both sides, and weights that are sent between its outputs.
pub const MOVENET: CoralModel = CoralModel {
    published_stem: "movenet_single_pose_lightning_ptq_edgetpu",
    generated_stem: "signed_edgetpu",
    generate: graphs::signed,
};

/// Has three small inputs, five small outputs, and no twin.
pub const TINY: CoralModel =
    CoralModel { published_stem: "split_concat_edgetpu", generated_stem: "tiny_edgetpu", generate: graphs::tiny };

/// One model in three segments. The last ends with three operators for the CPU.
pub const SEGMENTS: [CoralModel; 3] = [
    CoralModel {
        published_stem: "ssd_mobilenet_v2_coco_quant_postprocess_segment_0_of_3_edgetpu",
        generated_stem: "network_segment_0_of_3_edgetpu",
        generate: graphs::first_segment,
    },
    CoralModel {
        published_stem: "ssd_mobilenet_v2_coco_quant_postprocess_segment_1_of_3_edgetpu",
        generated_stem: "network_segment_1_of_3_edgetpu",
        generate: graphs::second_segment,
    },
    CoralModel {
        published_stem: "ssd_mobilenet_v2_coco_quant_postprocess_segment_2_of_3_edgetpu",
        generated_stem: "network_segment_2_of_3_edgetpu",
        generate: graphs::last_segment,
    },
];

impl PartialEq for CoralModel {
    fn eq(&self, other: &Self) -> bool {
        self.generated_stem == other.generated_stem
    }
}

/// Shows the name of the file that is in use.
impl fmt::Debug for CoralModel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.file_name())
    }
}

impl CoralModel {
    /// Its name in [`folder`].
    pub fn file_name(self) -> String {
        let stem = if published_folder().is_some() { self.published_stem } else { self.generated_stem };
        format!("{stem}.tflite")
    }
}

fn published_folder() -> Option<PathBuf> {
    published("edgetpu/models")
}

/// The folder that has all the models. Generated ones are written into `scratch`, once for each process.
pub fn folder(scratch: &str) -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| published_folder().unwrap_or_else(|| generate_all(scratch)))
}

fn generate_all(scratch: &str) -> PathBuf {
    let folder = Path::new(scratch).join("coral-models");
    fs::create_dir_all(&folder).expect("the folder can be made");
    let single = [CLASSIFIER, TWIN, DEEPLAB, DEEPLAB_WITH_SCRATCH, LSTM, MOVENET, TINY];
    for model in single.into_iter().chain(CO_COMPILED).chain(SEGMENTS) {
        // Another test program may be reading the file, so it is replaced in one step.
        let draft = folder.join(format!("{}.draft", process::id()));
        fs::write(&draft, (model.generate)()).expect("the model can be written");
        fs::rename(&draft, folder.join(model.file_name())).expect("the model can be renamed");
    }
    folder
}
