use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::panic::RefUnwindSafe;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use edgerun_core::{OpCode, Shape};

use crate::buffer::Buffer;
use crate::names::Aliases;
use crate::{Error, TensorInfo};

type Bytes = Arc<dyn Deref<Target = [u8]> + Send + Sync + RefUnwindSafe>;

/// A `.tflite` file in memory, with its structure checked. Clones share the bytes.
#[derive(Clone)]
pub struct Model {
    bytes: Bytes,
    path: Option<Arc<Path>>,
    signature: Option<Arc<str>>,
    /// Read when a name is first looked up among them.
    aliases: Arc<OnceLock<Aliases>>,
    id: u64,
    origin: u64,
}

impl Model {
    /// Reads a model. The file is copied, so later changes to it cannot reach a session.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref().to_owned();
        match read(&path) {
            Ok(bytes) => Self::new(bytes, Some(path.into())),
            Err(cause) => Err(Error::Read { path, cause }),
        }
    }

    /// Takes a model that is already in memory.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        Self::new(Arc::new(bytes.into()), None)
    }

    /// Uses a model that lasts as long as the program, such as one from `include_bytes!`, without copying it. The bytes
    /// need no alignment.
    pub fn from_static(bytes: &'static [u8]) -> Result<Self, Error> {
        Self::new(Arc::new(bytes), None)
    }

    /// The names of its entry points. Older models have none.
    pub fn signatures(&self) -> Vec<&str> {
        let list = self.parse().ok().and_then(|parsed| parsed.signatures().ok());
        list.into_iter().flatten().flatten().map(|signature| signature.name).collect()
    }

    /// This model, to be run from the signature called `name` and not from its first graph. Inputs and outputs keep
    /// the order that they have in that signature's graph.
    pub fn with_signature(&self, name: &str) -> Result<Self, Error> {
        let known = self.signatures();
        if !known.contains(&name) {
            return Err(Error::NoSuchSignature {
                name: name.into(),
                known: known.into_iter().map(Into::into).collect(),
            });
        }
        let model = Self { signature: Some(name.into()), aliases: Arc::default(), ..self.clone() };
        model.parse()?;
        Ok(model)
    }

    /// The signature that has been chosen.
    pub fn signature(&self) -> Option<&str> {
        self.signature.as_deref()
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The file that it was read from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Its inputs and its outputs as the file has them, which takes no plan.
    #[doc(hidden)]
    pub fn declared_tensors(&self) -> Result<[Vec<TensorInfo>; 2], Error> {
        self.endpoints(|_| None).map(Into::into)
    }

    /// A number that only this model and its clones ever have in this process.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The [`id`](Self::id) of the model that was opened, which a copy [with other outputs](Self::with_outputs) keeps.
    pub(crate) fn origin(&self) -> u64 {
        self.origin
    }

    pub(crate) fn aliases(&self) -> &Aliases {
        self.aliases.get_or_init(|| Aliases::of(self).unwrap_or_default())
    }

    fn new(bytes: Bytes, path: Option<Arc<Path>>) -> Result<Self, Error> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let model = Self { bytes, path, signature: None, aliases: Arc::default(), id, origin: id };
        edgerun_model::Model::parse(&model.bytes).map_err(|cause| model.blame(cause))?;
        Ok(model)
    }

    /// A copy of the model whose outputs are these tensors, by their numbers in its graph. It shows what happens inside.
    pub fn with_outputs(&self, tensors: &[u32]) -> Result<Self, Error> {
        let model = Self::new(Arc::new(self.rewritten(Some(tensors))?), self.path.clone())?;
        Ok(Self { signature: self.signature.clone(), origin: self.origin, ..model })
    }

    /// The file with other `outputs`, or else without its signatures.
    pub(crate) fn rewritten(&self, outputs: Option<&[u32]>) -> Result<Vec<u8>, Error> {
        let [of_outputs, of_signatures] = self.parse()?.list_offsets().map_err(|cause| self.blame(cause))?;
        let mut file = self.bytes().to_vec();
        let list = outputs.unwrap_or_default();
        if let Some(at) = if outputs.is_some() { of_outputs } else { of_signatures }.map(|at| at as usize) {
            file.resize(file.len().next_multiple_of(4), 0);
            let offset = (file.len() - at) as u32;
            file[at..][..4].copy_from_slice(&offset.to_le_bytes());
            file.extend([list.len() as u32].iter().chain(list).flat_map(|word| word.to_le_bytes()));
        }
        Ok(file)
    }

    pub(crate) fn uses_custom_operator(&self, name: &str) -> Result<bool, Error> {
        let parsed = self.parse()?;
        let mut subgraphs = (0..parsed.subgraph_count()).flat_map(|number| parsed.subgraph(number));
        Ok(subgraphs.any(|subgraph| {
            (0..subgraph.operator_count())
                .flat_map(|index| subgraph.operator(index))
                .any(|operator| operator.code == OpCode::Custom(name))
        }))
    }

    /// A view of the file, which was checked when it was opened.
    pub(crate) fn parse(&self) -> Result<edgerun_model::Model<'_>, Error> {
        edgerun_model::Model::reopen(&self.bytes)
            .and_then(|parsed| self.signature().map_or(Ok(parsed), |name| parsed.with_signature(name)))
            .map_err(|cause| self.blame(cause))
    }

    /// The main graph's inputs and outputs, with the shapes that are `inferred`, or else the declared ones.
    pub(crate) fn endpoints(
        &self,
        inferred: impl Fn(u32) -> Option<Shape>,
    ) -> Result<(Vec<TensorInfo>, Vec<TensorInfo>), Error> {
        let parsed = self.parse()?;
        let main = parsed.subgraph(parsed.main()).map_err(|cause| self.blame(cause))?;
        let [inputs, outputs] = [main.inputs, main.outputs].map(|indices| {
            let describe = |index| Ok(TensorInfo::describe(&main.tensor(index)?, inferred(index).as_deref()));
            indices.iter().map(describe).collect::<Result<_, edgerun_model::Error>>().map_err(|cause| self.blame(cause))
        });
        Ok((inputs?, outputs?))
    }

    pub(crate) fn blame(&self, cause: impl Into<edgerun_core::Error>) -> Error {
        let cause = cause.into();
        Error::past_limit(&cause).unwrap_or_else(|| Error::BadModel { path: self.path().map(Into::into), cause })
    }
}

/// The file's bytes, or only its start if that shows it to be no model: it may be a video, or a device without end.
fn read(path: &Path) -> io::Result<Bytes> {
    const LIMIT: u64 = 1 << 32;
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    file.by_ref().take(8).read_to_end(&mut bytes)?;
    if matches!(edgerun_model::Model::parse(&bytes), Err(edgerun_model::Error::NotTflite)) {
        return Ok(Arc::new(bytes));
    }
    // A pipe has no length, and is read as it comes.
    let Some(length) = usize::try_from(file.metadata()?.len().min(LIMIT)).ok().filter(|&length| length > bytes.len())
    else {
        file.take(LIMIT).read_to_end(&mut bytes)?;
        return Ok(Arc::new(bytes));
    };
    let mut whole = Buffer::to_fill(length).map_err(|_| io::ErrorKind::OutOfMemory)?;
    bytes.as_slice().chain(file).read_exact(&mut whole)?;
    Ok(Arc::new(whole))
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Model").field("path", &self.path).field("length", &self.bytes.len()).finish()
    }
}
