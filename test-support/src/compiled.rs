//! Writes models that are compiled for the Edge TPU.

#![allow(missing_docs, reason = "the names are those of the compiler's format")]

use crate::Field::{self, Blobs, Byte, Bytes, Int, Short, Table, Tables, Text};
use crate::{ModelBuilder, TensorType, flatbuffer};

pub(crate) const OPERATOR_NAME: &str = "edgetpu-custom-op";

pub type Fields = Vec<(u16, Field)>;

/// The compiler's numbers for types and for buffers.
pub const UNSIGNED_8: u16 = 0;
pub const SINGLE: u16 = 5;
pub const SIGNED_8: u16 = 8;
pub const SIGNED_16: u16 = 9;
pub const OUTPUT: u16 = 0;
pub const INPUT: u16 = 1;
pub const PARAMETERS: u16 = 2;
pub const SCRATCH: u16 = 3;

/// The last version of Google's runtime.
pub const RUNTIME_VERSION: i32 = 14;

/// A layer of one pixel with `channels`, in a buffer of 8 bytes.
pub fn layer(name: &str, element: u16, channels: i32) -> Fields {
    vec![(0, Text(name.into())), (1, Int(8)), (2, Int(1)), (3, Int(1)), (4, Int(channels)), (6, Short(element))]
}

pub fn transfer(buffer: u16, name: &str, offset: i32, size: i32) -> Fields {
    let details = vec![(0, Table(vec![(0, Short(buffer)), (2, Text(name.into()))])), (1, Int(offset)), (2, Int(size))];
    vec![(0, Byte(1)), (1, Table(details))]
}

/// Replaces a field.
pub fn set(fields: &mut Fields, number: u16, value: Field) {
    fields.retain(|(other, _)| *other != number);
    fields.push((number, value));
}

/// A stand-alone program, and the operator's tensors.
pub struct Program {
    pub inputs: Vec<Fields>,
    pub outputs: Vec<Fields>,
    pub hints: Vec<Fields>,
    pub is_complete: bool,
    pub runtime_version: i32,
    pub tensors: [Vec<(TensorType, i32)>; 2],
}

impl Program {
    /// Sends each input whole, and then reads each output.
    pub fn new(inputs: &[(&str, u16, i32)], outputs: &[(&str, u16, i32)], tensors: [&[(TensorType, i32)]; 2]) -> Self {
        let mut hints = vec![vec![(0, Byte(2))]];
        hints.extend(inputs.iter().map(|(name, ..)| transfer(INPUT, name, 0, 8)));
        hints.extend(outputs.iter().map(|(name, ..)| transfer(OUTPUT, name, 0, 8)));
        hints.push(vec![(0, Byte(3))]);
        let [inputs, outputs] = [inputs, outputs]
            .map(|layers| layers.iter().map(|&(name, element, channels)| layer(name, element, channels)).collect());
        Self {
            inputs,
            outputs,
            hints,
            is_complete: true,
            runtime_version: RUNTIME_VERSION,
            tensors: tensors.map(Into::into),
        }
    }

    /// Adds its operator to `model`.
    pub fn add_to(self, model: &mut ModelBuilder, inputs: &[i32], outputs: &[i32]) {
        let executable = vec![
            (3, Int(1)),
            (5, Tables(vec![vec![(0, Bytes(vec![7; 16]))]])),
            (7, Table(vec![(0, Tables(self.hints)), (1, Byte(self.is_complete.into()))])),
            (8, Tables(self.inputs)),
            (9, Tables(self.outputs)),
        ];
        model.custom(OPERATOR_NAME, &operator_options(&[executable], self.runtime_version), inputs, outputs);
    }

    pub fn model(self) -> Vec<u8> {
        let mut model = ModelBuilder::default();
        let [inputs, outputs] = self.tensors.clone().map(|tensors| {
            Vec::from_iter(tensors.into_iter().map(|(element, length)| {
                let tensor = model.tensor(element, &[length]);
                model.quantize(tensor, 0.5, 10);
                tensor
            }))
        });
        self.add_to(&mut model, &inputs, &outputs);
        model.finish(&inputs, &outputs)
    }
}

/// The options of a compiled operator whose package holds `executables`.
pub(crate) fn operator_options(executables: &[Fields], runtime_version: i32) -> Vec<u8> {
    let files = executables.iter().map(|executable| flatbuffer(executable, None));
    let list = flatbuffer(&[(0, Blobs(files.collect()))], None);
    let package = flatbuffer(&[(0, Int(runtime_version)), (1, Bytes(list))], Some("DWN1"));
    flexible_map("4", &package)
}

/// A FlexBuffers map of one string, 32 bits wide.
fn flexible_map(key: &str, value: &[u8]) -> Vec<u8> {
    let mut bytes = [key.as_bytes(), &[0], &(value.len() as u32).to_le_bytes(), value].concat();
    let (value_at, keys_at) = (key.len() + 5, bytes.len() + 4);
    // The list of keys, the map's header, and its value. Offsets count backwards from their own position.
    for word in [1, keys_at, 4, 4, 1, keys_at + 16 - value_at] {
        bytes.extend((word as u32).to_le_bytes());
    }
    bytes.extend([5 << 2 | 2, 5, 9 << 2 | 2, 1]);
    bytes
}
