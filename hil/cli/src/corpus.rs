//! The models to test, and their goldens.

use std::fs;
use std::path::{Path, PathBuf};

use edgerun_session::{Options, TensorInfo, TensorType};
use edgerun_tasks::{npy, real_values};
use regex_lite::Regex;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{Failure, files};

pub(crate) const MANIFEST: &str = "manifest.json";
const MODEL_FILES: [&str; 2] = ["model.tflite", "model_edgetpu.tflite"];

pub(crate) struct Model {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) sha256: String,
    /// None if the file is no model, which the suites will report.
    input_count: Option<usize>,
    /// Each starts from a freshly loaded model.
    pub(crate) runs: Vec<Vec<Step>>,
    /// For each output. The default is 0.
    pub(crate) atol: Vec<f64>,
}

pub(crate) struct Step {
    /// How the paths of its files start, within the model's folder: `case0/` or `sequence/step00_`.
    prefix: String,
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

/// A case counts from its folder on, even an empty one, and a step of the sequence from its first file.
fn step(folder: &Path, prefix: String) -> Option<Step> {
    let numbered = |stem| {
        let paths = (0..).map(|index| folder.join(format!("{prefix}{stem}_{index}.npy")));
        Vec::from_iter(paths.take_while(|path| path.exists()))
    };
    let inputs = numbered("input");
    let expected = numbered("expected");
    let exists = folder.join(&prefix).is_dir() || !inputs.is_empty() || !expected.is_empty();
    exists.then_some(Step { prefix, inputs, expected })
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Every file in a model's folder that is named like a golden.
fn goldens_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let pattern = Regex::new(r"/(case\d+/|sequence/step\d+_)(input|expected)_\d+\.npy$").expect("it is valid");
    children(folder).flat_map(|run| children(&run)).filter(move |path| pattern.is_match(&path.to_string_lossy()))
}

/// The manifest, and the models and goldens of every folder, whether or not they are tested this time.
pub(crate) fn files(corpus: &Path) -> Vec<PathBuf> {
    let mut files = vec![corpus.join(MANIFEST)];
    for folder in children(corpus) {
        files.extend(MODEL_FILES.map(|name| folder.join(name)));
        files.extend(goldens_in(&folder));
    }
    files
}

/// The uncompiled model, if the one at `path` is compiled.
pub(crate) fn twin_of(path: &Path) -> Option<PathBuf> {
    let stem = path.file_name()?.to_str()?.strip_suffix("_edgetpu.tflite")?;
    Some(path.with_file_name(format!("{stem}.tflite")))
}

fn input_count(bytes: &[u8]) -> Option<usize> {
    let model = edgerun_model::Model::parse(bytes).ok()?;
    Some(model.subgraph(model.main()).ok()?.inputs.len())
}

impl Model {
    /// A file without goldens.
    pub(crate) fn of_file(path: &Path) -> Result<Self, Failure> {
        let bytes = fs::read(path).map_err(|cause| Failure::bad_file(path, cause))?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self {
            name,
            path: path.into(),
            sha256: hex::encode(Sha256::digest(&bytes)),
            input_count: input_count(&bytes),
            runs: Vec::new(),
            atol: Vec::new(),
        })
    }

    /// The uncompiled model, if this one is compiled.
    pub(crate) fn twin(&self) -> Option<PathBuf> {
        twin_of(&self.path)
    }

    /// Fails unless every case and step has one file for each input. `edgerun` would make up those that are missing.
    pub(crate) fn check_inputs(&self) -> Result<(), String> {
        let Some(needed) = self.input_count else { return Ok(()) };
        match self.runs.iter().flatten().find(|step| step.inputs.len() != needed) {
            None => Ok(()),
            Some(Step { prefix, inputs, .. }) if inputs.len() < needed => {
                Err(format!("it lacks an input: {prefix}input_{}.npy is missing", inputs.len()))
            }
            Some(Step { prefix, .. }) => Err(format!("the model has no input for {prefix}input_{needed}.npy")),
        }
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
    let manifest = corpus.join(MANIFEST);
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
        let has_model = MODEL_FILES.iter().any(|file| folder.join(file).exists());
        if !has_model && is_wanted(&name) && goldens_in(&folder).next().is_some() {
            return Err(Failure::bad_file(&folder, "it has goldens, and no model.tflite"));
        }
        for suffix in ["", "_edgetpu"] {
            let (path, full_name) = (folder.join(format!("model{suffix}.tflite")), format!("{name}{suffix}"));
            if !path.exists() || !is_wanted(&full_name) {
                continue;
            }
            let cases = (0..).map_while(|index| step(&folder, format!("case{index}/")));
            let sequence = Vec::from_iter((0..).map_while(|index| step(&folder, format!("sequence/step{index:02}_"))));
            let runs =
                Vec::from_iter(cases.map(|case| vec![case]).chain(Some(sequence).filter(|steps| !steps.is_empty())));
            let is_used = |golden: &PathBuf| {
                runs.iter().flatten().any(|step| step.inputs.contains(golden) || step.expected.contains(golden))
            };
            if let Some(stray) = goldens_in(&folder).find(|golden| !is_used(golden)) {
                return Err(Failure::bad_file(
                    &stray,
                    "it would not be used, as the numbers before it have a gap: a case, an input or a golden is missing",
                ));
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
