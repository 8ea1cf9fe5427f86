//! YOLO's labels: a text file for each photo, with a line for each object.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::dataset::{Objects, Sample, TrueBox, read_text};
use crate::failure::Failure;
use crate::terminal::{counted, note};

/// An edge may lie a little outside its photo, but a larger number is in pixels.
const MAX_FRACTION: f64 = 1.5;

/// Its file is under `labels` in place of the last `images` of its path, or beside it, or in `labels` beside it.
pub fn labels_of(photo: &Path) -> Option<PathBuf> {
    let beside = std::path::absolute(photo).ok()?.with_extension("txt");
    let mut parts = Vec::from_iter(beside.iter());
    let mirrored = parts.iter().rposition(|part| *part == "images").map(|at| {
        parts[at] = OsStr::new("labels");
        PathBuf::from_iter(parts)
    });
    let below = beside.with_file_name("labels").join(beside.file_name()?);
    mirrored.into_iter().chain([beside, below]).find(|path| path.exists())
}

/// A photo without a file has no objects.
pub fn read(photos: Vec<PathBuf>) -> Result<Vec<Sample<Objects>>, Failure> {
    let unlabelled = photos.iter().filter(|photo| labels_of(photo).is_none()).count();
    if unlabelled > 0 {
        note(&format!("{} without a file of labels: taken to show no objects", counted(unlabelled, "photo")));
    }
    let sample = |path: PathBuf| {
        let boxes = labels_of(&path).map(|file| read_boxes(&file)).transpose()?.unwrap_or_default();
        Ok(Sample { path, truth: Objects { boxes, are_relative: true, stated_size: None } })
    };
    photos.into_iter().map(sample).collect()
}

fn read_boxes(file: &Path) -> Result<Vec<TrueBox>, Failure> {
    let text = read_text(file)?;
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines
        .map(|(number, line)| parse(line).map_err(|cause| Failure::bad_file(file, format!("line {number}: {cause}"))))
        .collect()
}

fn parse(line: &str) -> Result<TrueBox, &'static str> {
    const FORM: &str = "it must be a class's index, and then x, y, width and height, or the points of an outline";
    let numbers = line.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>().map_err(|_| FORM)?;
    let (&class, places) =
        numbers.split_first().filter(|(class, _)| **class >= 0.0 && class.fract() == 0.0).ok_or(FORM)?;
    if !places.iter().all(|place| place.abs() <= MAX_FRACTION) {
        return Err("its places must be fractions of the photo, from 0 to 1");
    }
    let bounds = match *places {
        [x, y, width, height] if width.min(height) >= 0.0 => {
            [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]
        }
        _ if places.len() >= 6 && places.len() % 2 == 0 => {
            let along = |axis: usize| places.iter().copied().skip(axis).step_by(2);
            let least = |axis| along(axis).fold(f64::INFINITY, f64::min);
            let most = |axis| along(axis).fold(f64::NEG_INFINITY, f64::max);
            [least(0), least(1), most(0), most(1)]
        }
        _ => return Err(FORM),
    };
    Ok(TrueBox { class: class as usize, bounds, is_crowd: false })
}
