//! The `TFLITE_METADATA` buffer: a second flatbuffer, which says what a model's inputs and outputs mean.

use crate::flatbuffer::Table;
use crate::{DetectorMetadata, Error, Model, Vector};

const NORMALIZATION_UNIT: u8 = 1;
const AUDIO_CONTENT: u8 = 4;
const AXIS_LABELS: u8 = 2;
const VALUE_LABELS: u8 = 3;

/// The description of the main graph. It is checked as it is read, since a model runs without it.
#[derive(Clone, Copy, Debug)]
pub struct Metadata<'a> {
    graph: Table<'a>,
}

impl<'a> Metadata<'a> {
    /// Finds the metadata of `model`. Many models have none: then no tensor is described.
    pub fn read(model: &Model<'a>) -> Result<Self, Error> {
        let Some(bytes) = model.metadata("TFLITE_METADATA")? else { return Ok(Self { graph: Table::default() }) };
        Self::parse(bytes, model.main())
    }

    /// What the metadata buffer `bytes` says about `subgraph`.
    pub fn parse(bytes: &'a [u8], subgraph: u32) -> Result<Self, Error> {
        if bytes.get(4..8) != Some(b"M001") {
            return Err(Error::Malformed("its metadata lacks the identifier \"M001\""));
        }
        Ok(Self { graph: entry_or_empty(&Table::root(bytes)?, 3, subgraph as usize)? })
    }

    /// What is said about the input at `position` in the graph's list of inputs.
    pub fn input(&self, position: usize) -> Result<TensorMetadata<'a>, Error> {
        entry_or_empty(&self.graph, 2, position).map(TensorMetadata)
    }

    /// What is said about the output at `position` in the graph's list of outputs.
    pub fn output(&self, position: usize) -> Result<TensorMetadata<'a>, Error> {
        entry_or_empty(&self.graph, 3, position).map(TensorMetadata)
    }

    /// The anchors of a MediaPipe detector that has no post-processing.
    pub fn detector(&self) -> Result<Option<DetectorMetadata<'a>>, Error> {
        let custom_entries = self.graph.tables(9)?;
        for index in 0..custom_entries.len() {
            let entry = custom_entries.get(index, "metadata entry")?;
            if entry.text(0)? == "DETECTOR_METADATA" {
                return DetectorMetadata::parse(entry.span(1, 1)?.bytes).map(Some);
            }
        }
        Ok(None)
    }
}

/// The description of one input or output.
#[derive(Clone, Copy, Debug)]
pub struct TensorMetadata<'a>(Table<'a>);

/// How pixels become real values, before any quantization: `real = (pixel - mean) / deviation`.
#[derive(Clone, Copy, Debug)]
pub struct Normalization<'a> {
    /// One mean, or one for each channel.
    pub means: Vector<'a, f32>,
    /// One standard deviation, or one for each channel.
    pub deviations: Vector<'a, f32>,
}

/// The sound that a tensor holds. What the metadata leaves out is 0.
#[derive(Clone, Copy, Debug)]
pub struct Audio {
    /// Samples a second.
    pub sample_rate: u32,
    /// Channels, which are interleaved.
    pub channels: u32,
}

impl<'a> TensorMetadata<'a> {
    /// Its rate and channels, if the tensor holds samples of sound.
    pub fn audio(&self) -> Result<Option<Audio>, Error> {
        let content = self.0.table(3)?.unwrap_or_default();
        if content.scalar::<u8>(0, 0)? != AUDIO_CONTENT {
            return Ok(None);
        }
        let properties = content.table(1)?.unwrap_or_default();
        Ok(Some(Audio { sample_rate: properties.scalar(0, 0)?, channels: properties.scalar(1, 0)? }))
    }

    /// The normalization that the tensor's values go through.
    pub fn normalization(&self) -> Result<Option<Normalization<'a>>, Error> {
        let Some(unit) = self.first_of_kind(4, 0, NORMALIZATION_UNIT)? else { return Ok(None) };
        let options = unit.table(1)?.unwrap_or_default();
        Ok(Some(Normalization { means: options.vector(0)?, deviations: options.vector(1)? }))
    }

    /// The file in the appended ZIP archive that names the tensor's positions, such as a classifier's scores.
    pub fn axis_label_file(&self) -> Result<Option<&'a str>, Error> {
        self.file_name(AXIS_LABELS)
    }

    /// The file in the appended ZIP archive that names the tensor's values, such as a detector's classes.
    pub fn value_label_file(&self) -> Result<Option<&'a str>, Error> {
        self.file_name(VALUE_LABELS)
    }

    /// Translations follow the default language, so the first file is taken.
    fn file_name(&self, kind: u8) -> Result<Option<&'a str>, Error> {
        self.first_of_kind(6, 2, kind)?.map(|file| file.text(0)).transpose()
    }

    fn first_of_kind(&self, list_field: usize, kind_field: usize, kind: u8) -> Result<Option<Table<'a>>, Error> {
        let list = self.0.tables(list_field)?;
        for index in 0..list.len() {
            let entry = list.get(index, "metadata entry")?;
            if entry.scalar::<u8>(kind_field, 0)? == kind {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}

fn entry_or_empty<'a>(table: &Table<'a>, list_field: usize, position: usize) -> Result<Table<'a>, Error> {
    let list = table.tables(list_field)?;
    match u32::try_from(position) {
        Ok(index) if index < list.len() => list.get(index, "metadata entry"),
        _ => Ok(Table::default()),
    }
}
