//! `edgerun-hil record`: adds a model to a corpus, with goldens from the reference kernels.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use clap::Args;
use edgerun_session::{Device, Model, Options, Session, TensorInfo, TensorType, computed_tensors};
use edgerun_tasks::{Input, InputOptions, Reader, Task, npy, real_values};
use serde_json::{Value, json};

use crate::corpus::{MANIFEST, twin_of};
use crate::report::{note, warn};
use crate::{Failure, files};

/// A rig starts `edgerun` anew for each case, and firmware holds all of them.
const MAX_INVOCATIONS: usize = 1000;

/// What [`record`] is asked.
#[derive(Args)]
pub struct RecordArguments {
    /// The .tflite file. A compiled model needs its twin beside it
    model: PathBuf,
    /// Photos, sounds, arrays or tables, or folders of them. For a model with several inputs, a file for each in turn
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// The corpus, which gets a folder with the model's name
    #[arg(long, value_name = "DIR")]
    corpus: PathBuf,
    /// Subtract this mean from each pixel of 0 to 255. Give one number, or R,G,B
    #[arg(long, value_name = "M", value_delimiter = ',', allow_negative_numbers = true)]
    mean: Option<Vec<f32>>,
    /// Divide each pixel by this, after subtracting the mean
    #[arg(long, value_name = "S", value_delimiter = ',')]
    std: Option<Vec<f32>>,
}

/// Writes the model's folder whole or not at all, and never over one that exists.
pub fn record(arguments: &RecordArguments) -> Result<(), Failure> {
    let path = twin_of(&arguments.model).unwrap_or_else(|| arguments.model.clone());
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let folder = arguments.corpus.join(&*name);
    if folder.exists() {
        return Err(Failure::Usage(format!("{folder:?} exists already; remove it to record the model anew")));
    }
    let bad_model = |cause| Failure::bad_file(&path, cause);
    let model = Model::open(&path).map_err(bad_model)?;
    let options = Options::new().device(Device::CpuReference);
    let session = Session::with_options(&model, &options).map_err(bad_model)?;
    let (_, float_tolerance) = computed_tensors(&model, &options).map_err(bad_model)?;
    let mut input_options = InputOptions::default();
    input_options.task = Task::recognize(&model, session.inputs(), session.outputs()).map(|task| task.input_kind());
    input_options.means.clone_from(&arguments.mean);
    input_options.deviations.clone_from(&arguments.std);
    let reader = Reader::new(&model, session.inputs(), input_options);

    let unwritable = files::unwritable(&folder);
    fs::create_dir_all(&arguments.corpus).map_err(&unwritable)?;
    let staging = tempfile::tempdir_in(&arguments.corpus).map_err(&unwritable)?;
    let draft = staging.path().join("model");
    let mut recorder = Recorder::new(session, &draft);
    for file in files_within(&arguments.inputs)? {
        recorder.take_file(&file, &reader)?;
    }
    if !recorder.waiting.is_empty() || recorder.count == 0 {
        let needed = recorder.session.inputs().len();
        return Err(Failure::Usage(format!("the files must fill each of the model's {needed} inputs equally often")));
    }
    files::write(&draft.join("model.tflite"), model.bytes())?;
    let compiled = path.with_file_name(format!("{name}_edgetpu.tflite"));
    if compiled.exists() || path != arguments.model {
        fs::copy(&compiled, draft.join("model_edgetpu.tflite")).map_err(|cause| Failure::bad_file(&compiled, cause))?;
    }
    let tolerances = Vec::from_iter(recorder.largest_floats.iter().map(|largest| largest * float_tolerance));
    note_tolerances(&arguments.corpus.join(MANIFEST), &name, &tolerances)?;
    fs::rename(&draft, &folder).map_err(&unwritable)?;
    let kind = if recorder.session.has_state() { "steps" } else { "cases" };
    note(&format!("recorded {} in {}: {kind} 0 to {}", name, folder.display(), recorder.count - 1));
    Ok(())
}

/// `paths`, with each folder replaced by its files that are not hidden, in the order of their names.
fn files_within(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries = path.read_dir().map_err(|cause| Failure::bad_file(path, cause))?.flatten();
        let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let mut within = Vec::from_iter(shown.map(|entry| entry.path()).filter(|path| path.is_file()));
        if within.is_empty() {
            return Err(Failure::bad_file(path, "the folder has no files, and those in its folders are not read"));
        }
        within.sort();
        files.extend(within);
    }
    Ok(files)
}

/// Puts what each output may differ by into the manifest, and keeps the other models' entries.
fn note_tolerances(manifest: &Path, name: &str, tolerances: &[f64]) -> Result<(), Failure> {
    let text = if manifest.exists() { files::read_text(manifest)? } else { "[]".into() };
    let old: Vec<Value> = serde_json::from_str(&text).map_err(|cause| Failure::bad_file(manifest, cause))?;
    let mut entries = Vec::from_iter(old.iter().filter(|entry| entry["name"] != name).cloned());
    if tolerances.iter().any(|&tolerance| tolerance > 0.0) {
        entries.push(json!({"name": name, "tolerance": {"atol": tolerances}}));
    }
    if entries == old { Ok(()) } else { files::write(manifest, format!("{:#}\n", Value::from(entries)).as_bytes()) }
}

struct Recorder<'a> {
    session: Session,
    folder: &'a Path,
    /// The first inputs of the next invocation.
    waiting: Vec<Vec<u8>>,
    count: usize,
    /// The largest magnitude so far in each output, which is 0 unless it holds floats.
    largest_floats: Vec<f64>,
    told: Vec<String>,
}

impl<'a> Recorder<'a> {
    fn new(session: Session, folder: &'a Path) -> Self {
        let largest_floats = vec![0.0; session.outputs().len()];
        Self { session, folder, waiting: Vec::new(), count: 0, largest_floats, told: Vec::new() }
    }

    fn take_file(&mut self, path: &Path, reader: &Reader) -> Result<(), Failure> {
        let bad = |cause: &dyn std::fmt::Display| Failure::bad_file(path, cause);
        let input_count = self.session.inputs().len();
        if input_count == 0 {
            return Err(bad(&"the model takes no inputs"));
        }
        let file = File::open(path).map_err(|cause| bad(&cause))?;
        let parts = reader.open(file, self.waiting.len()).map_err(|cause| bad(&cause))?;
        let fills_all = parts.width() == input_count;
        let mut taken = 0;
        for input in parts {
            let input = input.map_err(|cause| bad(&cause))?;
            self.pass_on_warnings(&input);
            for invocation in 0..input.invocations() {
                taken += 1;
                if taken > 1 && !fills_all {
                    return Err(bad(&"it is for several invocations, but not for all of the model's inputs"));
                }
                if self.count == MAX_INVOCATIONS {
                    return Err(bad(&format!("at most {MAX_INVOCATIONS} invocations are recorded")));
                }
                self.waiting.extend(input.tensors(invocation).map(Vec::from));
                if self.waiting.len() == input_count {
                    self.invoke().map_err(|cause| bad(&cause))?;
                }
            }
        }
        Ok(())
    }

    fn pass_on_warnings(&mut self, input: &Input) {
        for warning in input.conversion_warnings.iter().chain(&input.warnings) {
            if !self.told.contains(warning) {
                warn(warning);
                self.told.push(warning.clone());
            }
        }
    }

    /// Runs the inputs that are waiting, and saves them with their outputs.
    fn invoke(&mut self) -> Result<(), Box<dyn std::error::Error>> {
        let number = self.count;
        let prefix =
            if self.session.has_state() { format!("sequence/step{number:02}_") } else { format!("case{number}/") };
        let save = |stem: &str,
                    position: usize,
                    tensor: &TensorInfo,
                    bytes: &[u8]|
         -> Result<(), Box<dyn std::error::Error>> {
            let path = self.folder.join(format!("{prefix}{stem}_{position}.npy"));
            Ok(files::write(&path, &npy::encode(tensor, bytes)?)?)
        };
        for (position, bytes) in self.waiting.drain(..).enumerate() {
            self.session.set_input_bytes(position, &bytes)?;
            save("input", position, &self.session.inputs()[position], &bytes)?;
        }
        self.session.invoke()?;
        for (position, (tensor, largest)) in self.session.outputs().iter().zip(&mut self.largest_floats).enumerate() {
            let bytes = self.session.output_bytes(position)?;
            save("expected", position, tensor, bytes)?;
            let floats = real_values(tensor, bytes).filter(|_| tensor.element == TensorType::Float32);
            *largest =
                floats.into_iter().flatten().filter(|value| value.is_finite()).map(f64::abs).fold(*largest, f64::max);
        }
        self.count += 1;
        Ok(())
    }
}
