//! The names of a task's classes and keypoints.

use std::io::Read;

use edgerun_session::Model;

use super::decoder::Decoder;
use super::findings::KeptClasses;
use super::{KEYPOINT_NAMES, Task, TaskKind, subject};
use crate::labels::{self, Export, Listing, embedded_list};
use crate::{Error, Labels};

impl Task {
    /// The names of its classes, of which there are none until some are loaded.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// The name of a keypoint: the model's own, or else COCO's if it has 17.
    pub fn keypoint_name(&self, index: usize) -> Option<&str> {
        let is_human = match &self.decoder {
            Decoder::Yolo(yolo) => yolo.keypoint_count() == Some(KEYPOINT_NAMES.len()),
            other => matches!(other, Decoder::MoveNet | Decoder::PoseNet(_)),
        };
        // Ultralytics numbers the keypoints of a data set that does not name them.
        let own = self.keypoint_names.get(index).map(String::as_str).filter(|name| name.parse::<u32>().is_err());
        own.or(KEYPOINT_NAMES.get(index).copied().filter(|_| is_human))
    }

    /// Takes the labels that `model` carries, if any.
    pub fn load_embedded_labels(&mut self, model: &Model) -> Result<(), Error> {
        let model = crate::view(model)?;
        let listing = match Export::read(&model)?.and_then(|export| export.names) {
            Some(names) => Some(names),
            None => {
                subject::label_file(&model, self.outputs.len())?.map(|name| embedded_list(&model, name)).transpose()?
            }
        };
        listing.filter(|_| self.class_count().is_ok()).map_or(Ok(()), |listing| self.adopt(vec![listing]))?;
        if self.kind == TaskKind::Ssd {
            // The list inside such a model begins with a background by convention.
            self.labels = std::mem::take(&mut self.labels).without_warnings();
        }
        Ok(())
    }

    /// Takes the labels in `file`; see [`Labels::read`].
    pub fn load_labels(&mut self, file: impl Read) -> Result<(), Error> {
        self.adopt(labels::listings(file)?)
    }

    /// How many classes there are, where the model shows that.
    fn class_count(&self) -> Result<Option<usize>, Error> {
        Ok(match &self.decoder {
            Decoder::Classes(classifier) => Some(classifier.class_count(&self.outputs[0])),
            Decoder::Ssd(ssd) => ssd.classes,
            Decoder::Anchored(anchored) => Some(anchored.classes()),
            Decoder::Yolo(yolo) => yolo.classes(),
            Decoder::Fomo(fomo) => Some(fomo.classes),
            Decoder::Mask(segmentation) => segmentation.classes,
            Decoder::PoseNet(posenet) if posenet.has_mask() => Some(2),
            Decoder::MoveNet | Decoder::PoseNet(_) => return Err(Error::NoClasses(self.kind)),
        })
    }

    pub(crate) fn adopt(&mut self, listings: Vec<Listing>) -> Result<(), Error> {
        let exactly = |count| {
            Labels::first_that_fits(listings.clone(), Some(count), false)
                .ok()
                .filter(|labels| labels.warnings().is_empty())
        };
        if let Decoder::Classes(classifier) = &mut self.decoder {
            // Two lines can also be a heading and one name.
            let binary = classifier.as_binary(&self.outputs[0]).filter(|_| self.kind != TaskKind::WakeWord);
            if let Some(binary) = binary.filter(|_| exactly(1).is_none())
                && let Ok(labels) = Labels::first_that_fits(listings.clone(), Some(2), false)
            {
                *classifier = binary;
                self.labels = labels;
                return Ok(());
            }
            self.labels = Labels::first_that_fits(listings, Some(self.outputs[0].element_count()), false)?;
            *classifier = classifier.as_list();
            return Ok(());
        }
        let classes = self.class_count()?;
        // In these, class 0 is the background by design, and a list may leave it out.
        let has_background = match &self.decoder {
            Decoder::Mask(segmentation) => segmentation.is_binary(),
            other => matches!(other, Decoder::Fomo(_) | Decoder::PoseNet(_)),
        };
        let foreground = classes.filter(|_| has_background).and_then(|classes| exactly(classes - 1));
        self.labels = match foreground {
            Some(labels) => labels.behind_background(),
            None => Labels::first_that_fits(listings, classes, self.kind == TaskKind::Ssd)?,
        };
        Ok(())
    }

    /// Reports only these classes from now on. Each is a label, in any case, or else an index.
    pub fn keep_classes(&mut self, names: &[impl AsRef<str>]) -> Result<(), Error> {
        let count = self.class_count()?;
        let mut kept = Vec::new();
        for name in names.iter().map(|name| name.as_ref().trim()) {
            let mut indices = self.labels.indices_of(name);
            if indices.is_empty() {
                let index = name.parse().ok().filter(|&index| count.is_none_or(|count| index < count));
                indices.push(
                    index.ok_or_else(|| Error::NoSuchClass { name: name.into(), known: self.labels.sample(count) })?,
                );
            }
            kept.extend(indices);
        }
        self.kept = KeptClasses(Some(kept.into()));
        Ok(())
    }
}
