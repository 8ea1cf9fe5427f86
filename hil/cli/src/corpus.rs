//! The models to test, and their goldens.

use std::fs;
use std::path::{Path, PathBuf};

use edgerun_session::{Options, TensorInfo, TensorType};
use edgerun_tasks::{npy, real_values};
use regex_lite::Regex;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{Failure, files};

pub(crate) struct Model {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) sha256: String,
    /// Each starts from a freshly loaded model.
    pub(crate) runs: Vec<Vec<Step>>,
    /// For each output. The default is 0.
    pub(crate) atol: Vec<f64>,
}

pub(crate) struct Step {
    pub(crate) inputs: Vec<PathBuf>,
    pub(crate) expected: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    #[serde(default)]
    tolerance: Tolerance,
}

#[derive(Default, Deserialize)]
struct Tolerance {
    atol: Vec<f64>,
}

fn step(folder: &Path, prefix: &str) -> Option<Step> {
    let numbered = |stem| {
        Vec::from_iter(
            (0..).map(|index| folder.join(format!("{prefix}{stem}_{index}.npy"))).take_while(|path| path.exists()),
        )
    };
    Some(Step { inputs: numbered("input"), expected: numbered("expected") })
        .filter(|step| step.inputs.len() + step.expected.len() > 0)
}

/// Every file in a model's folder that is named like a golden.
fn goldens_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let children = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let pattern = Regex::new(r"/(case\d+/|sequence/step\d+_)(input|expected)_\d+\.npy$").expect("it is valid");
    children(folder).flat_map(move |run| children(&run)).filter(move |path| pattern.is_match(&path.to_string_lossy()))
}

impl Model {
    /// A file without goldens.
    pub(crate) fn of_file(path: &Path) -> Result<Self, Failure> {
        let bytes = fs::read(path).map_err(|cause| Failure::bad_file(path, cause))?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self {
            name,
            path: path.into(),
            sha256: hex::encode(Sha256::digest(bytes)),
            runs: Vec::new(),
            atol: Vec::new(),
        })
    }

    /// The uncompiled model, if this one is compiled.
    pub(crate) fn twin(&self) -> Option<PathBuf> {
        let stem = self.path.file_name()?.to_str()?.strip_suffix("_edgetpu.tflite")?;
        Some(self.path.with_file_name(format!("{stem}.tflite")))
    }

    pub(crate) fn outputs(&self) -> Result<Vec<TensorInfo>, String> {
        let model = edgerun_session::Model::open(&self.path);
        Ok(model
            .and_then(|model| edgerun_session::inspect(&model, &Options::new()))
            .map_err(|error| error.to_string())?
            .outputs)
    }
}

/// Every folder of `corpus` that has a model, and then a `model_edgetpu.tflite` beside it, with the same goldens.
pub(crate) fn read(corpus: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Model>, Failure> {
    let bad = |cause| Failure::bad_file(corpus, cause);
    let corpus = corpus.canonicalize().map_err(bad)?;
    let manifest = corpus.join("manifest.json");
    let entries: Vec<Entry> = match manifest.exists() {
        true => {
            serde_json::from_str(&files::read_text(&manifest)?).map_err(|cause| Failure::bad_file(&manifest, cause))?
        }
        false => Vec::new(),
    };
    let mut folders = Vec::from_iter(corpus.read_dir().map_err(bad)?.flatten().map(|entry| entry.path()));
    folders.sort();
    let mut models = Vec::new();
    for folder in folders {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let has_model = ["model.tflite", "model_edgetpu.tflite"].iter().any(|file| folder.join(file).exists());
        if !has_model && is_wanted(&name) && goldens_in(&folder).next().is_some() {
            return Err(Failure::bad_file(&folder, "it has goldens, and no model.tflite"));
        }
        for suffix in ["", "_edgetpu"] {
            let (path, full_name) = (folder.join(format!("model{suffix}.tflite")), format!("{name}{suffix}"));
            if !path.exists() || !is_wanted(&full_name) {
                continue;
            }
            let cases = (0..).map_while(|index| step(&folder.join(format!("case{index}")), ""));
            let sequence =
                Vec::from_iter((0..).map_while(|index| step(&folder.join("sequence"), &format!("step{index:02}_"))));
            let runs =
                Vec::from_iter(cases.map(|case| vec![case]).chain(Some(sequence).filter(|steps| !steps.is_empty())));
            let is_used = |golden: &PathBuf| {
                runs.iter().flatten().any(|step| step.inputs.contains(golden) || step.expected.contains(golden))
            };
            if let Some(stray) = goldens_in(&folder).find(|golden| !is_used(golden)) {
                return Err(Failure::bad_file(&stray, "it would not be used, as the numbers before it have a gap"));
            }
            let atol = entries.iter().find(|entry| entry.name == name).map(|entry| entry.tolerance.atol.clone());
            models.push(Model { name: full_name, runs, atol: atol.unwrap_or_default(), ..Model::of_file(&path)? });
        }
    }
    Ok(models)
}

/// Compares two `.npy` files of `tensor`. `atol` is in stored values.
pub(crate) fn compare(tensor: &TensorInfo, found: &[u8], expected: &[u8], atol: f64) -> Result<(), String> {
    let expected = npy::decode(expected, tensor).map_err(|cause| format!("its golden does not fit: {cause}"))?;
    let found = npy::decode(found, tensor).map_err(|cause| cause.to_string())?;
    if found == expected {
        return Ok(());
    }
    let is_float = matches!(tensor.element, TensorType::Float32 | TensorType::Complex64);
    let stored = TensorInfo::new("", if is_float { TensorType::Float32 } else { tensor.element }, &[], None);
    let pairs =
        real_values(&stored, &found).into_iter().flatten().zip(real_values(&stored, &expected).into_iter().flatten());
    let gaps = pairs.filter(|(a, b)| a != b && !(a.is_nan() && b.is_nan())).map(|(a, b)| (a - b).abs());
    let off = Vec::from_iter(gaps.filter(|gap| gap.is_nan() || *gap > atol));
    match off.iter().copied().reduce(f64::max) {
        Some(largest) => Err(format!("{} of {} values are off, by up to {largest}", off.len(), tensor.element_count())),
        None if is_float || atol > 0.0 => Ok(()),
        None => Err("its bytes differ".into()),
    }
}
