//! What the Edge TPU Compiler's file names tell, which no single file's contents do.

use std::format;
use std::path::{Path, PathBuf};
use std::vec::Vec;

/// The compiler allows far fewer.
const MAX_SEGMENTS: usize = 64;

/// The file that `compiled` was made from.
pub(super) fn twin_path(compiled: &Path) -> Option<PathBuf> {
    let (before, after) = compiled.file_name()?.to_str()?.rsplit_once("_edgetpu")?;
    // Models such as `mobilenet_edgetpu_v2` have the word in the middle too, and the compiler puts its own last.
    (after.is_empty() || after.starts_with('.')).then(|| compiled.with_file_name(format!("{before}{after}")))
}

/// The files of all segments in order, if `path` is named as one: `<name>_segment_<i>_of_<n>_edgetpu.tflite`.
pub fn segment_paths(path: &Path) -> Option<Vec<PathBuf>> {
    let (name, numbers) = path.file_name()?.to_str()?.rsplit_once("_segment_")?;
    let (index, rest) = numbers.split_once("_of_")?;
    let (count, ending) = rest.split_at(rest.find(|digit: char| !digit.is_ascii_digit()).unwrap_or(rest.len()));
    let count = count
        .parse()
        .ok()
        .filter(|&count| count <= MAX_SEGMENTS && index.parse().is_ok_and(|index: usize| index < count))?;
    Some((0..count).map(|index| path.with_file_name(format!("{name}_segment_{index}_of_{count}{ending}"))).collect())
}

/// Whether a model must be taken for a segment, which shares the chip's memory with no other model. One without a file
/// name may be, and a needless reload is better than wrong answers.
pub fn is_segment(path: Option<&Path>) -> bool {
    path.is_none_or(|path| segment_paths(path).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_twin_lacks_the_last_suffix() {
        let twin = |name| twin_path(Path::new(name));
        assert_eq!(twin("a_edgetpu/net_edgetpu_slim_edgetpu.tflite"), Some("a_edgetpu/net_edgetpu_slim.tflite".into()));
        assert_eq!([twin("net.tflite"), twin("net_edgetpu_slim.tflite")], [None, None]);
    }

    #[test]
    fn any_segment_names_them_all() {
        let all = segment_paths(Path::new("m/ssd_segment_1_of_2_edgetpu.tflite")).unwrap();
        assert_eq!(
            all,
            ["m/ssd_segment_0_of_2_edgetpu.tflite", "m/ssd_segment_1_of_2_edgetpu.tflite"].map(PathBuf::from)
        );
        for name in
            ["ssd_edgetpu.tflite", "a_segment_2_of_2.tflite", "a_segment_0_of_99999999999.tflite", "a_segment_x_of_2"]
        {
            assert!(!is_segment(Some(Path::new(name))), "{name}");
        }
    }
}
