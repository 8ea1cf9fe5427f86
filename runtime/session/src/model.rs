use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use edgerun_core::Shape;

use crate::{Error, TensorInfo};

/// A `.tflite` file in memory, with its structure checked. Clones share the bytes.
#[derive(Clone)]
pub struct Model {
    bytes: Arc<Vec<u8>>,
    path: Option<PathBuf>,
}

impl Model {
    /// Reads a model. The file is copied, so later changes to it cannot reach a session.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref().to_owned();
        match read(&path) {
            Ok(bytes) => Self { bytes: Arc::new(bytes), path: Some(path) }.checked(),
            Err(cause) => Err(Error::Read { path, cause }),
        }
    }

    /// Takes a model that is already in memory.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        Self { bytes: Arc::new(bytes.into()), path: None }.checked()
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn checked(self) -> Result<Self, Error> {
        self.parse()?;
        Ok(self)
    }

    pub(crate) fn parse(&self) -> Result<edgerun_model::Model<'_>, Error> {
        edgerun_model::Model::parse(&self.bytes).map_err(|cause| self.blame(cause))
    }

    /// The main graph's inputs and outputs, with the shapes that are `inferred`, or else the declared ones.
    pub(crate) fn endpoints(
        &self,
        inferred: impl Fn(u32) -> Option<Shape>,
    ) -> Result<(Vec<TensorInfo>, Vec<TensorInfo>), Error> {
        let main = self.parse()?.subgraph(0).map_err(|cause| self.blame(cause))?;
        let [inputs, outputs] = [main.inputs, main.outputs].map(|indices| {
            let describe = |index| Ok(TensorInfo::describe(&main.tensor(index)?, inferred(index).as_deref()));
            indices.iter().map(describe).collect::<Result<_, edgerun_model::Error>>().map_err(|cause| self.blame(cause))
        });
        Ok((inputs?, outputs?))
    }

    pub(crate) fn blame(&self, cause: impl Into<edgerun_core::Error>) -> Error {
        Error::BadModel { path: self.path.clone(), cause: cause.into() }
    }
}

/// The file's bytes, or only its start if that shows it to be no model: it may be a video, or a device without end.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    const LIMIT: u64 = 1 << 32;
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(8).read_to_end(&mut bytes)?;
    if !matches!(edgerun_model::Model::parse(&bytes), Err(edgerun_model::Error::NotTflite)) {
        bytes.try_reserve(file.metadata()?.len().min(LIMIT) as usize)?;
        file.take(LIMIT).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Model").field("path", &self.path).field("length", &self.bytes.len()).finish()
    }
}
