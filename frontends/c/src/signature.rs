//! `TfLiteSignatureRunner`.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null;
use std::sync::{Arc, Weak};

use edgerun::Model;

use crate::boundary::{Fault, Status, c_string, list, status, string, value};
use crate::graph::{Graph, at};
use crate::handles::{Handle, NULL, Registry};
use crate::interpreter::INTERPRETERS;

/// A runner ends with its interpreter.
static RUNNERS: Registry<Weak<Signature>> = Registry::new("signature runner");

/// Names with their tensors' numbers, in the order of the names.
type Names = Vec<(CString, c_int)>;

pub struct Signature {
    pub key: CString,
    pub graph: Arc<Graph>,
    inputs: Names,
    outputs: Names,
}

impl Signature {
    /// Those with the same subgraph share its tensors, as they do with the `main` graph.
    pub fn all(model: &Model, main: &Arc<Graph>) -> Result<Vec<Arc<Self>>, Fault> {
        let (mut graphs, mut all) = (BTreeMap::from([(0, Arc::clone(main))]), Vec::new());
        for declared in edgerun_model::Model::reopen(model.bytes())?.signatures()? {
            let declared = declared?;
            let graph = match graphs.entry(declared.subgraph) {
                Entry::Occupied(known) => Arc::clone(known.get()),
                Entry::Vacant(new) => {
                    let entry_point = model.with_signature(declared.name)?;
                    Arc::clone(new.insert(Graph::new(entry_point, declared.subgraph, Arc::clone(&main.shared))?))
                }
            };
            let (inputs, outputs) = (names(declared.inputs()?)?, names(declared.outputs()?)?);
            all.push(Arc::new(Self { key: c_string(declared.name), graph, inputs, outputs }));
        }
        Ok(all)
    }
}

fn names<'a>(entries: impl Iterator<Item = Result<(&'a str, u32), edgerun_model::Error>>) -> Result<Names, Fault> {
    let mut names = entries
        .map(|entry| entry.map(|(name, number)| (c_string(name), number.cast_signed())))
        .collect::<Result<Names, _>>()?;
    names.sort();
    Ok(names)
}

fn find(names: &Names, wanted: &CStr) -> Result<c_int, Fault> {
    let found = names.iter().find(|(name, _)| **name == *wanted);
    found.map(|(_, number)| *number).ok_or_else(|| format!("the signature has no tensor {wanted:?}").into())
}

fn with<T>(runner: Handle, work: impl FnOnce(&Signature) -> Result<T, Fault>) -> Result<T, Fault> {
    let signature = RUNNERS.get(runner)?.upgrade().ok_or("the signature runner's interpreter has been deleted")?;
    signature.graph.reporting(|_| work(&signature))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteInterpreterGetSignatureRunner(interpreter: Handle, key: *const c_char) -> Handle {
    value(NULL, || {
        let interpreter = INTERPRETERS.get(interpreter)?;
        interpreter.main.reporting(|_| {
            // SAFETY: the header asks for a string.
            let key = unsafe { string(key) }?;
            let found = interpreter.signatures.iter().find(|signature| *signature.key == *key);
            Ok(RUNNERS.add(Arc::downgrade(found.ok_or(format!("the model has no signature {key:?}"))?)))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSignatureRunnerDelete(runner: Handle) {
    RUNNERS.delete(runner);
}

/// The functions that inputs and outputs both have.
macro_rules! sides {
    ($($list:ident: $count:ident, $name:ident, $tensor:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $count(runner: Handle) -> usize {
            value(0, || with(runner, |signature| Ok(signature.$list.len())))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $name(runner: Handle, position: i32) -> *const c_char {
            value(null(), || with(runner, |signature| Ok(at(&signature.$list, position)?.0.as_ptr())))
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $tensor(runner: Handle, name: *const c_char) -> Handle {
            // SAFETY: the header asks for a string.
            let name = unsafe { string(name) };
            value(NULL, || with(runner, |signature| signature.graph.handle(find(&signature.$list, name?)?)))
        }
    )*};
}

sides! {
    inputs: TfLiteSignatureRunnerGetInputCount, TfLiteSignatureRunnerGetInputName, TfLiteSignatureRunnerGetInputTensor;
    outputs: TfLiteSignatureRunnerGetOutputCount, TfLiteSignatureRunnerGetOutputName, TfLiteSignatureRunnerGetOutputTensor;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteSignatureRunnerResizeInputTensor(
    runner: Handle,
    name: *const c_char,
    sizes: *const c_int,
    rank: i32,
) -> Status {
    // SAFETY: the header asks for a string, and for `rank` sizes.
    let (name, sizes) = unsafe { (string(name), list(sizes, rank)) };
    status(|| with(runner, |signature| signature.graph.resize(find(&signature.inputs, name?)?, sizes?)))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSignatureRunnerAllocateTensors(runner: Handle) -> Status {
    status(|| with(runner, |signature| signature.graph.allocate()))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSignatureRunnerInvoke(runner: Handle) -> Status {
    status(|| with(runner, |signature| signature.graph.invoke()))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSignatureRunnerCancel(runner: Handle) -> Status {
    status(|| with(runner, |signature| signature.graph.cancel()))
}
