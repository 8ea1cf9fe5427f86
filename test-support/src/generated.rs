//! The committed models of the differential generator, with LiteRT's answers.

use std::fs;

use serde::Deserialize;

use crate::data::root;

/// A model, and invocations to run on it in order.
pub struct GeneratedModel {
    /// The name of its recipe.
    pub name: String,
    /// Its file.
    pub bytes: Vec<u8>,
    /// Its invocations.
    pub steps: Vec<GeneratedStep>,
}

impl GeneratedModel {
    /// Whether only a session can run it, as with strings, or with sizes that depend on the data.
    pub fn needs_session(&self) -> bool {
        self.name.starts_with("session_")
    }
}

/// One invocation.
#[derive(Deserialize)]
pub struct GeneratedStep {
    /// The bytes of each input.
    pub inputs: Vec<Hex>,
    /// What each output must be.
    pub outputs: Vec<Golden>,
}

/// Bytes that the file has in hexadecimal.
#[derive(Deserialize)]
pub struct Hex(#[serde(with = "hex")] pub Vec<u8>);

/// LiteRT's answer for one output.
#[derive(Deserialize)]
pub struct Golden {
    /// Its dimensions.
    pub shape: Vec<usize>,
    /// How far a float may be off.
    pub atol: f32,
    /// Its bytes.
    pub data: Hex,
}

#[derive(Deserialize)]
struct Answers {
    version: u32,
    steps: Vec<GeneratedStep>,
}

/// The models in `test-support/models`, by name.
pub fn generated() -> Vec<GeneratedModel> {
    let entries = fs::read_dir(root().join("test-support/models")).expect("the models can be listed");
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "tflite"));
    paths.sort();
    assert!(!paths.is_empty(), "there are no generated models");
    let read = |path: std::path::PathBuf| {
        let text = fs::read(path.with_extension("json")).expect("each model has its answers");
        let Answers { version, steps } = serde_json::from_slice(&text).expect("the answers can be read");
        assert_eq!(version, 1);
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        GeneratedModel { name, bytes: fs::read(path).expect("the model can be read"), steps }
    };
    paths.into_iter().map(read).collect()
}
