//! The models that a trace names.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::{Path, PathBuf};

use edgerun_edgetpu::OPERATOR_NAME;
use edgerun_model::{Model, OpCode, Subgraph};

use crate::Failure;
use crate::trace::{Hash, Invoke, MAX_BUFFER, Record, Trace};

/// A compiled operator.
pub(super) struct Operator {
    pub(super) options: Vec<u8>,
    pub(super) input_lengths: Vec<usize>,
    pub(super) output_lengths: Vec<usize>,
    /// The scale and the zero point of each output.
    pub(super) quantization: Vec<[f32; 2]>,
}

/// A model's name, and in format 2 its hash and which of its operators is meant.
type Key = (String, Option<(Hash, usize)>);

fn key(invoke: &Invoke) -> Key {
    (invoke.model.clone(), invoke.placed.as_ref().map(|placed| (placed.model_sha256, placed.options_offset)))
}

/// The operator of each of a trace's invocations.
pub(super) struct Models(BTreeMap<Key, Operator>);

impl Models {
    pub(super) fn load(trace: &Trace, trace_path: &Path, folder: &Path) -> Result<Self, Failure> {
        let mut operators = BTreeMap::new();
        for (name, &hash) in trace.libedgetpu.iter().flat_map(|setup| &setup.models) {
            operators.insert((name.clone(), None), load(trace_path, folder, name, hash, None)?);
        }
        for step in trace.sticks.values().flatten() {
            let Record::Invoke(invoke) = &step.record else { continue };
            if let Entry::Vacant(entry) = operators.entry(key(invoke)) {
                let unlisted = || format!("line {}: {:?} is not among the trace's `models`", step.line, invoke.model);
                let (hash, offset) = entry.key().1.ok_or_else(|| Failure::bad_file(trace_path, unlisted()))?;
                entry.insert(load(trace_path, folder, &invoke.model, hash, Some(offset))?);
            }
        }
        Ok(Self(operators))
    }

    pub(super) fn operator(&self, invoke: &Invoke) -> &Operator {
        &self.0[&key(invoke)]
    }
}

fn load(trace: &Path, folder: &Path, name: &str, hash: Hash, offset: Option<usize>) -> Result<Operator, Failure> {
    let path = match name {
        "" => find_by_hash(folder, hash)?,
        _ if Path::new(name).file_name().is_some_and(|file| file == name) => folder.join(name),
        _ => return Err(Failure::bad_file(trace, format!("the model {name:?} is not named by a plain file name"))),
    };
    let bytes = fs::read(&path).map_err(|error| Failure::bad_file(&path, error))?;
    let found = Hash::of(&bytes);
    if found != hash {
        return Err(Failure::bad_file(&path, format!("its SHA-256 is {found}, and the trace was made with {hash}")));
    }
    let operator = find_operator(&bytes, offset).map_err(|error| Failure::bad_file(&path, error))?;
    let fits = |operator: &Operator| {
        operator.input_lengths.iter().chain(&operator.output_lengths).all(|&length| length <= MAX_BUFFER)
    };
    let lacks = "the model lacks the compiled operator that the trace runs, or its tensors are too large";
    operator.filter(fits).ok_or_else(|| Failure::bad_file(&path, lacks))
}

/// A model that was loaded from memory has no name.
fn find_by_hash(folder: &Path, hash: Hash) -> Result<PathBuf, Failure> {
    let entries = fs::read_dir(folder).map_err(|error| Failure::bad_file(folder, error))?;
    let paths = entries.flatten().map(|entry| entry.path());
    let mut models = paths.filter(|path| path.is_file() && path.extension().is_some_and(|ending| ending == "tflite"));
    let found = models.find(|path| fs::read(path).is_ok_and(|bytes| Hash::of(&bytes) == hash));
    found.ok_or_else(|| Failure::bad_file(folder, format!("no .tflite file here has the SHA-256 {hash}")))
}

/// The compiled operator whose options start at `offset` of the file, or else the first.
fn find_operator(bytes: &[u8], offset: Option<usize>) -> Result<Option<Operator>, edgerun_model::Error> {
    let model = Model::parse(bytes)?;
    for number in 0..model.subgraph_count() {
        let graph = model.subgraph(number)?;
        for index in 0..graph.operator_count() {
            let operator = graph.operator(index)?;
            let is_meant = offset.is_none_or(|offset| offset == operator.custom_options.offset as usize);
            if operator.code == OpCode::Custom(OPERATOR_NAME) && is_meant {
                return describe(&graph, &operator).map(Some);
            }
        }
    }
    Ok(None)
}

fn describe(graph: &Subgraph, operator: &edgerun_model::Operator) -> Result<Operator, edgerun_model::Error> {
    let length = |index| {
        let tensor = graph.tensor(index)?;
        Ok(tensor.shape.iter().fold(tensor.element.bits() / 8, |length, size| length.saturating_mul(size as usize)))
    };
    let quantization = |index| {
        let quantization = graph.tensor(index)?.quantization;
        Ok([quantization.scales.get(0).unwrap_or(1.0), quantization.zero_points.get(0).unwrap_or(0) as f32])
    };
    Ok(Operator {
        options: operator.custom_options.bytes.into(),
        input_lengths: operator.inputs.iter().map(|index| length(index as u32)).collect::<Result<_, _>>()?,
        output_lengths: operator.outputs.iter().map(length).collect::<Result<_, _>>()?,
        quantization: operator.outputs.iter().map(quantization).collect::<Result<_, _>>()?,
    })
}
