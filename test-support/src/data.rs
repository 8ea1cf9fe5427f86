//! Where the tests' files are.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is inside the repository")
}

/// A file of the sample that ships in the repository.
pub fn sample(file: &str) -> PathBuf {
    root().join("examples/sample").join(file)
}

/// A path in `../shared`, the third-party data beside the repository, if it is there; see [`needed`].
pub fn shared(relative: &str) -> Option<PathBuf> {
    needed(find_shared(relative))
}

/// A path in `../shared`, for a test that uses generated data where that is missing. If `CI` is set, it must be there.
pub fn published(relative: &str) -> Option<PathBuf> {
    find_shared(relative).inspect_err(|why| refuse_in_ci(why)).ok()
}

fn find_shared(relative: &str) -> Result<PathBuf, String> {
    let path = root().join("../shared").join(relative);
    if path.exists() { Ok(path) } else { Err(format!("../shared/{relative} is missing")) }
}

fn refuse_in_ci(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "{why}, and CI skips nothing");
}

/// Something that a test needs, such as a native library. Without it this says that the test is skipped, or fails if `CI`
/// is set.
pub fn needed<T>(found: Result<T, impl std::fmt::Display>) -> Option<T> {
    let why = match found {
        Ok(found) => return Some(found),
        Err(why) => why.to_string(),
    };
    refuse_in_ci(&why);
    // The test harness hides `eprintln!` from tests that pass.
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    // `.ci/fresh-clone` reads this line, so it goes out in one write, which other threads cannot split.
    let line = format!("SKIPPED {test}: {}\n", why.lines().next().unwrap_or_default());
    let _ = std::io::stderr().write_all(line.as_bytes());
    None
}

/// The folder of the stand-ins for libcuda and for a delegate, which are built into `scratch` once for each process.
pub fn stand_ins(scratch: &str) -> Option<PathBuf> {
    static IS_BUILT: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    let folder = Path::new(scratch).join("stand-ins");
    let build = || std::process::Command::new(root().join("test-support/stand-ins/build")).arg(&folder).status();
    let is_built = *IS_BUILT.get_or_init(|| build().is_ok_and(|status| status.success()));
    needed(is_built.then_some(folder).ok_or("the stand-ins need Linux and a C++ compiler"))
}

/// The elements of a `.npy` file of format 1.0, as bytes.
pub fn npy_data(path: &Path) -> Vec<u8> {
    let bytes = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    bytes[10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]))..].to_vec()
}

/// A model with golden outputs.
pub struct CorpusModel {
    /// Its folder's name.
    pub name: String,
    /// Its file.
    pub bytes: Vec<u8>,
    /// Runs that each start from a freshly loaded model.
    pub runs: Vec<Vec<Case>>,
}

/// One invocation.
pub struct Case {
    /// The bytes of each input.
    pub inputs: Vec<Vec<u8>>,
    /// The bytes of each golden output.
    pub expected: Vec<Vec<u8>>,
    /// The table of checksums, where there is one.
    pub trace: Option<String>,
}

impl Case {
    fn read(folder: &Path, prefix: &str) -> Option<Self> {
        let numbered = |stem: &str| -> Vec<_> {
            let paths = (0..).map(|index| folder.join(format!("{prefix}{stem}_{index}.npy")));
            paths.take_while(|path| path.exists()).map(|path| npy_data(&path)).collect()
        };
        let trace = fs::read_to_string(folder.join(format!("{prefix}trace.tsv"))).ok();
        Some(Self { inputs: numbered("input"), expected: numbered("expected"), trace })
            .filter(|case| !case.expected.is_empty())
    }
}

/// The models of `../shared/corpus`, by name; see [`shared`].
pub fn corpus() -> Option<impl Iterator<Item = CorpusModel>> {
    let entries = fs::read_dir(shared("corpus")?).expect("the corpus can be listed");
    let mut folders: Vec<_> =
        entries.flatten().map(|entry| entry.path()).filter(|path| path.join("model.tflite").exists()).collect();
    assert!(!folders.is_empty(), "the corpus has no models");
    folders.sort();
    Some(folders.into_iter().map(|folder| CorpusModel::read(&folder)))
}

impl CorpusModel {
    /// One folder of a corpus.
    pub fn read(folder: &Path) -> Self {
        let cases = (0..).map_while(|index| Case::read(&folder.join(format!("case{index}")), ""));
        let sequence: Vec<_> =
            (0..).map_while(|step| Case::read(&folder.join("sequence"), &format!("step{step:02}_"))).collect();
        Self {
            name: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            bytes: fs::read(folder.join("model.tflite")).expect("the model can be read"),
            runs: cases.map(|case| vec![case]).chain(Some(sequence).filter(|steps| !steps.is_empty())).collect(),
        }
    }
}
