//! What the server tells about itself and its models.

use std::collections::BTreeSet;

use edgerun::{Device, Stick, TensorInfo};
use edgerun_remote::protocol::{self, ListedModel, ServerMetadata};
use edgerun_session::driver::Driver;
use serde_json::{Value, json};

use super::Service;
use super::refusal::Refusal;
use super::store::Entry;
use super::turns::Client;
use crate::lock;

const PLATFORM: &str = "tflite";

impl Service {
    pub(super) fn describe_server(&self) -> ServerMetadata {
        let sticks = || self.settings.watched_sticks.iter().flat_map(Driver::attached).flatten();
        let spelled = |device: &Device| match device {
            Device::Auto => sticks().chain([Device::Cpu]).collect(),
            Device::EdgeTpu(Stick::Any) => sticks().collect(),
            other => vec![other.clone()],
        };
        let extensions = ["binary_tensor_data", "sequence", "model_configuration"];
        ServerMetadata {
            name: "edgerun".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            extensions: extensions.map(Into::into).into(),
            devices: self.options.listed_devices().iter().flat_map(spelled).map(|device| device.to_string()).collect(),
        }
    }

    pub(super) fn list_models(&self) -> Vec<ListedModel> {
        let names = BTreeSet::from_iter(self.catalog.names().chain(self.store.uploads()));
        names.into_iter().map(|name| ListedModel { name, version: "1".into(), state: "READY".into() }).collect()
    }

    /// The model's inputs and outputs. Only a plan knows the shapes of some outputs.
    pub(super) async fn tensors_of<'a>(
        &self,
        entry: &'a Entry,
        client: Client,
    ) -> Result<&'a [Vec<TensorInfo>; 2], Refusal> {
        if let Some(known) = entry.description.get() {
            return Ok(known);
        }
        let _turn = self.loading.take(client, 0).await?;
        let tensors = match edgerun::inspect(&entry.found.model, &self.options) {
            Ok(inspection) => [inspection.inputs, inspection.outputs],
            Err(_) => entry.found.model.declared_tensors()?,
        };
        Ok(entry.description.get_or_init(|| tensors))
    }

    pub(super) fn metrics(&self) -> String {
        for instance in self.store.one_on_each_device() {
            for health in lock(&instance.running).session.health() {
                self.refusals.metrics.note_health(&health.device, health.resets, health.temperature);
            }
        }
        let usage = self.store.usage();
        self.refusals.metrics.text(&[
            ("models", "The models that are loaded for HTTP.", usage.models),
            ("model_memory_bytes", "What counts against --max-memory-mb.", usage.bytes),
            ("sequences", "The sequences that are open.", usage.sequences),
        ])
    }
}

/// With -1 for a size that is free.
fn shape(tensor: &TensorInfo) -> Vec<i64> {
    let is_free = |axis| tensor.is_sized_by_data || tensor.free_axes.contains(&axis);
    tensor.shape.iter().enumerate().map(|(axis, &size)| if is_free(axis) { -1 } else { size as i64 }).collect()
}

fn each(side: &str, tensors: &[TensorInfo], describe: fn(String, &TensorInfo) -> Value) -> Value {
    protocol::names(side, tensors).into_iter().zip(tensors).map(|(name, tensor)| describe(name, tensor)).collect()
}

pub(super) fn metadata(name: &str, [inputs, outputs]: &[Vec<TensorInfo>; 2]) -> Value {
    let describe = |name, tensor: &TensorInfo| {
        let mut described =
            json!({"name": name, "datatype": protocol::datatype(tensor.element), "shape": shape(tensor)});
        if let Some(quantization) = tensor.quantization {
            described["parameters"] = json!({"scale": quantization.scale, "zero_point": quantization.zero_point});
        }
        described
    };
    json!({
        "name": name,
        "versions": ["1"],
        "platform": PLATFORM,
        "inputs": each("input", inputs, describe),
        "outputs": each("output", outputs, describe),
    })
}

/// The same in the form of Triton's model configuration, which many of its clients read.
pub(super) fn configuration(name: &str, [inputs, outputs]: &[Vec<TensorInfo>; 2]) -> Value {
    let describe = |name, tensor: &TensorInfo| {
        let datatype = protocol::datatype(tensor.element).replace("BYTES", "STRING");
        json!({"name": name, "data_type": format!("TYPE_{datatype}"), "dims": shape(tensor)})
    };
    json!({
        "name": name,
        "platform": PLATFORM,
        "max_batch_size": 0,
        "input": each("input", inputs, describe),
        "output": each("output", outputs, describe),
    })
}
