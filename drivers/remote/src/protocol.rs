//! The messages of the Open Inference Protocol (KServe v2) and of Triton's extensions for binary tensors and sequences, as
//! both the client and the server have them. The fields that edgerun adds say so.

#![allow(missing_docs, reason = "the protocol documents its fields")]

use std::fmt;
use std::marker::PhantomData;

use edgerun_session::{TensorInfo, TensorType};
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

/// The length of the JSON, in a body that goes on with binary tensors.
pub const JSON_LENGTH: &str = "inference-header-content-length";
const MAX_TENSORS: usize = 1 << 14;
const MAX_AXES: usize = 32;

#[derive(Deserialize, Serialize)]
pub struct ServerMetadata {
    pub name: String,
    pub version: String,
    pub extensions: Vec<String>,
    /// Added.
    #[serde(default)]
    pub devices: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct ListedModel {
    pub name: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub state: String,
}

#[derive(Default, Deserialize, Serialize)]
pub struct ErrorReply {
    pub error: String,
    /// Added: what a client can act on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
}

/// The values of [`ErrorReply::code`].
pub mod code {
    pub const UNKNOWN_MODEL: &str = "unknown_model";
    pub const OVERLOADED: &str = "overloaded";
    pub const DEVICE: &str = "device";
    pub const BAD_DATA: &str = "bad_data";
    pub const STATE_LOST: &str = "state_lost";
}

/// A request or its reply.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Inference<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Parameters>,
    #[serde(borrow, deserialize_with = "at_most::<MAX_TENSORS, _, Tensor, _>", skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Tensor<'a>>,
    #[serde(borrow, deserialize_with = "at_most::<MAX_TENSORS, _, Tensor, _>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Vec<Tensor<'a>>>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Parameters {
    #[serde(skip_serializing_if = "is_default")]
    pub binary_data_output: bool,
    /// A number or a string. Zero and the empty string mean none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence_id: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "is_default")]
    pub sequence_start: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub sequence_end: bool,
    /// Added: how many requests of the sequence the client has had answered.
    #[serde(skip_serializing_if = "is_default")]
    pub sequence_step: Option<u64>,
    /// Added: the entry point, in place of the first graph.
    #[serde(skip_serializing_if = "is_default")]
    pub signature: Option<String>,
    /// Added: inputs may differ from the model's on any axis.
    #[serde(skip_serializing_if = "is_default")]
    pub any_shape: bool,
    /// Added, in a reply: the device that ran, and why that is not the server's first.
    #[serde(skip_serializing_if = "is_default")]
    pub device: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub fallback: Option<String>,
}

/// An input, an output, or the asking for an output.
#[derive(Deserialize, Serialize)]
pub struct Tensor<'a> {
    pub name: String,
    pub datatype: Option<String>,
    #[serde(default, deserialize_with = "at_most::<MAX_AXES, _, usize, _>")]
    pub shape: Option<Vec<usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<TensorParameters>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub data: Option<&'a RawValue>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct TensorParameters {
    pub binary_data_size: Option<usize>,
    #[serde(skip_serializing)]
    pub binary_data: Option<bool>,
    /// Extensions that edgerun lacks, and must not pass over in silence.
    #[serde(skip_serializing)]
    pub classification: Option<u64>,
    #[serde(skip_serializing)]
    pub shared_memory_region: Option<String>,
}

impl Tensor<'_> {
    /// Describes `tensor`, whose `length` bytes follow the JSON.
    pub fn binary(name: String, tensor: &TensorInfo, length: usize) -> Self {
        let parameters = Some(TensorParameters { binary_data_size: Some(length), ..TensorParameters::default() });
        Self {
            name,
            datatype: Some(datatype(tensor.element)),
            shape: Some(tensor.shape.clone()),
            parameters,
            data: None,
        }
    }

    pub fn binary_size(&self) -> Option<usize> {
        self.parameters.as_ref()?.binary_data_size
    }
}

/// Reads a list of up to `MOST` items, or null. An item takes far more memory than its text.
fn at_most<'de, const MOST: usize, D, T, List>(deserializer: D) -> Result<List, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
    List: From<Vec<T>> + Default,
{
    struct Items<T>(usize, PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
        type Value = Option<Vec<T>>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(formatter, "a list of up to {} items", self.0)
        }

        fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
            Ok(None)
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let items = std::iter::from_fn(|| list.next_element().transpose()).take(self.0 + 1);
            let items = items.collect::<Result<Vec<T>, _>>()?;
            if items.len() > self.0 { Err(de::Error::invalid_length(items.len(), &self)) } else { Ok(Some(items)) }
        }
    }

    Ok(deserializer.deserialize_any(Items(MOST, PhantomData))?.map(List::from).unwrap_or_default())
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The protocol's name for a type. One that it lacks has edgerun's, in capitals.
pub fn datatype(element: TensorType) -> String {
    match element.name() {
        "string" => "BYTES".into(),
        "bfloat16" => "BF16".into(),
        name => name.replace("float", "fp").to_ascii_uppercase(),
    }
}

/// The names of a model's inputs or outputs, which is the `side`. Unless each has one of its own, all are named by position.
pub fn names(side: &str, tensors: &[TensorInfo]) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    let are_distinct = tensors.iter().all(|tensor| !tensor.name.is_empty() && seen.insert(&tensor.name));
    let name = |(index, tensor): (usize, &TensorInfo)| {
        if are_distinct { tensor.name.clone() } else { format!("{side}_{index}") }
    };
    tensors.iter().enumerate().map(name).collect()
}

/// The name by which a model's file is known wherever it is.
pub fn hash_name(file: &[u8]) -> String {
    hex::encode(Sha256::digest(file))
}

/// Whether `text` can travel as a bearer token.
pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}
