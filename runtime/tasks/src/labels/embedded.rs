//! What the ZIP archive at the end of a model holds.

use std::io::Cursor;

use edgerun_model::Model;
use zip::ZipArchive;

use super::{Listing, structured, text, text_of};
use crate::Error;

/// The names under which Ultralytics has stored its metadata.
const EXPORT_FILES: [&str; 4] = ["metadata.json", "metadata.yaml", "temp_meta.txt", "meta.txt"];
const TASKS: [&str; 5] = ["detect", "classify", "segment", "pose", "obb"];

/// The file `name`, which has a label on each line and no indices.
pub(crate) fn embedded_list(model: &Model<'_>, name: &str) -> Result<Listing, Error> {
    let mut archive = ZipArchive::new(Cursor::new(model.bytes())).map_err(|error| unreadable(name, error))?;
    let entry = archive.by_name(name).map_err(|error| unreadable(name, error))?;
    let text = text_of(entry).map_err(|error| unreadable(name, error))?;
    Ok(Listing::InOrder(text::lines(&text).into_iter().map(String::from).collect()))
}

fn unreadable(name: &str, cause: impl ToString) -> Error {
    Error::EmbeddedLabels { name: name.to_owned(), cause: cause.to_string() }
}

/// What Ultralytics says about a model that it exported.
#[derive(Default)]
pub(crate) struct Export {
    pub(crate) task: Option<String>,
    pub(crate) names: Option<Listing>,
    /// Whether the model suppresses overlapping boxes itself.
    pub(crate) is_end_to_end: bool,
    pub(crate) is_rt_detr: bool,
    /// Whether it names the model's last layer, as exports have done since RT-DETR's output got a column of classes.
    pub(crate) names_its_head: bool,
    /// How many keypoints an object has, and how many values each of them.
    pub(crate) keypoint_shape: Option<[usize; 2]>,
    /// Those of the first class.
    pub(crate) keypoint_names: Vec<String>,
    /// Others use the same file names, so the content must show it too.
    pub(crate) is_from_ultralytics: bool,
}

impl Export {
    pub(crate) fn class_count(&self) -> Option<usize> {
        match self.names.as_ref()? {
            Listing::InOrder(names) => Some(names.len()),
            Listing::Indexed(entries) => Some(entries.len()),
            Listing::AboveFootnote(..) => None,
        }
    }

    pub(crate) fn read(model: &Model<'_>) -> Result<Option<Self>, Error> {
        let Ok(mut archive) = ZipArchive::new(Cursor::new(model.bytes())) else { return Ok(None) };
        let Some(name) = EXPORT_FILES.into_iter().find(|name| archive.index_for_name(name).is_some()) else {
            return Ok(None);
        };
        let entry = archive.by_name(name).map_err(|error| unreadable(name, error))?;
        let document =
            text_of(entry).and_then(|text| structured::document(&text)).map_err(|error| unreadable(name, error))?;
        let is_set = |flag: &yaml_rust2::Yaml| flag.as_bool() == Some(true) || flag.as_str() == Some("True");
        let has = |key: &str| !document[key].is_badvalue();
        let names_its_maker = |key: &str| document[key].as_str().is_some_and(|text| text.contains("Ultralytics"));
        let has_known_task = document["task"].as_str().is_some_and(|task| TASKS.contains(&task));
        let description = document["description"].as_str().unwrap_or_default().to_lowercase();
        // The rest of it is the path of the data set.
        let model_name = description.split(" trained on").next().unwrap_or_default().replace('-', "");
        let keypoint_size =
            |axis: usize| usize::try_from(document["kpt_shape"][axis].as_i64()?).ok().filter(|&size| size < 1 << 15);
        let keypoint_names = document["kpt_names"].as_hash().and_then(|classes| classes.values().next()?.as_vec());
        Ok(Some(Self {
            is_rt_detr: document["head"].as_str().map_or(model_name.contains("rtdetr"), |head| head == "RTDETRDecoder"),
            names_its_head: has("head"),
            keypoint_shape: keypoint_size(0).zip(keypoint_size(1)).map(Into::into),
            keypoint_names: keypoint_names
                .into_iter()
                .flatten()
                .map_while(|name| name.as_str().map(Into::into))
                .collect(),
            is_from_ultralytics: names_its_maker("author")
                || names_its_maker("description")
                || has("names") && (has_known_task || has("stride"))
                || has_known_task && has("imgsz"),
            task: document["task"].as_str().map(Into::into),
            names: structured::names_in(&document["names"]),
            is_end_to_end: is_set(&document["end2end"]) || is_set(&document["args"]["nms"]),
        }))
    }
}
