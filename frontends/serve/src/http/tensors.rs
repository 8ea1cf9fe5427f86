//! From a request's tensors to a session's inputs, and from its outputs to those of the reply.

use std::collections::HashMap;

use edgerun::{Session, TensorInfo, TensorType};
use edgerun_remote::protocol::{self, Tensor};
use serde_json::value::{RawValue, to_raw_value};

use super::json_values::{self, Scalar};
use super::refusal::Refusal;

const ASK_FOR_BINARY: &str = "use the binary tensor extension";

/// One input of a request, which has the model's name and type for it.
pub(super) struct Input<'a> {
    name: &'a str,
    pub(super) shape: &'a [usize],
    data: Data<'a>,
}

enum Data<'a> {
    Binary(&'a [u8]),
    Json(&'a RawValue),
}

fn refuse_extensions(tensor: &Tensor) -> Result<(), Refusal> {
    let extension = match &tensor.parameters {
        Some(parameters) if parameters.classification.is_some_and(|count| count > 0) => "classification",
        Some(parameters) if parameters.shared_memory_region.is_some() => "shared memory",
        _ => return Ok(()),
    };
    Err(Refusal::bad(format!("{:?} asks for the extension for {extension}, which this server lacks", tensor.name)))
}

/// The position of each of `tensors` among those of the model's `side` that have these `names`.
fn positions(side: &str, names: &[String], tensors: &[Tensor]) -> Result<Vec<usize>, Refusal> {
    let mut unseen = HashMap::<_, _>::from_iter(names.iter().zip(0..));
    let position = |tensor: &Tensor| {
        refuse_extensions(tensor)?;
        unseen.remove(&tensor.name).ok_or_else(|| match names.contains(&tensor.name) {
            true => Refusal::bad(format!("the {side} {:?} is named twice", tensor.name)),
            false => Refusal::bad(format!("the model has no {side} {:?}: it has {names:?}", tensor.name)),
        })
    };
    tensors.iter().map(position).collect()
}

/// The `given` inputs in the order of those that the model has `declared`. `binary` is what follows the JSON.
pub(super) fn match_inputs<'a>(
    declared: &[TensorInfo],
    given: &'a [Tensor<'a>],
    mut binary: &'a [u8],
) -> Result<Vec<Input<'a>>, Refusal> {
    let names = protocol::names("input", declared);
    let mut inputs = Vec::from_iter(declared.iter().map(|_| None));
    for (position, tensor) in positions("input", &names, given)?.into_iter().zip(given) {
        let input = Input::new(tensor, declared[position].element, &mut binary);
        inputs[position] = Some(input.map_err(|fault| Refusal::bad(format!("the input {:?} {fault}", tensor.name)))?);
    }
    if !binary.is_empty() {
        return Err(Refusal::bad(format!("{} bytes at the end belong to no input", binary.len())));
    }
    let present =
        |(input, name): (Option<_>, _)| input.ok_or_else(|| Refusal::bad(format!("the input {name:?} is missing")));
    inputs.into_iter().zip(names).map(present).collect()
}

impl<'a> Input<'a> {
    /// Checks what it can before a session is resized, so that a short request cannot ask for a large one.
    fn new(tensor: &'a Tensor<'a>, element: TensorType, binary: &mut &'a [u8]) -> Result<Self, String> {
        let datatype = protocol::datatype(element);
        match &tensor.datatype {
            Some(found) if *found == datatype => {}
            Some(found) => return Err(format!("is {found:?}, and must be {datatype}")),
            None => return Err(format!("has no datatype, which must be {datatype}")),
        }
        let shape = tensor.shape.as_deref().ok_or("has no shape")?;
        let described = TensorInfo::new("", element, shape, None);
        let data = match (tensor.binary_size(), tensor.data) {
            (Some(size), None) if element != TensorType::String && size != described.byte_count() => {
                return Err(format!("has {size} bytes, and {described} takes {}", described.byte_count()));
            }
            (Some(size), None) => Data::Binary(binary.split_off(..size).ok_or("goes past the end of the request")?),
            (None, Some(_)) if !json_values::has_json_form(element) => {
                return Err(format!("is {datatype}, which JSON lacks; {ASK_FOR_BINARY}"));
            }
            (None, Some(json)) => Data::Json(json),
            _ => return Err("must have either data or a binary_data_size".into()),
        };
        let most_elements = match data {
            Data::Binary(bytes) => bytes.len().saturating_mul(2),
            Data::Json(json) => json.get().len(),
        };
        if described.element_count() > most_elements {
            return Err(format!("has too few values for the shape {shape:?}"));
        }
        Ok(Self { name: &tensor.name, shape, data })
    }

    /// Copies it to input `index` of `session`, which has its shape.
    pub(super) fn fill(&self, session: &mut Session, index: usize) -> Result<(), Refusal> {
        let tensor = &session.inputs()[index];
        let (element, count) = (tensor.element, tensor.element_count());
        let named = |fault| Refusal::bad(format!("the input {:?} is wrong: {fault}", self.name));
        match self.data {
            _ if element == TensorType::String => {
                session.set_input_strings(index, &self.strings(count).map_err(named)?)?
            }
            Data::Binary(bytes) => session.input_bytes_mut(index)?.copy_from_slice(bytes),
            Data::Json(json) => fill_from_json(json, element, session.input_bytes_mut(index)?).map_err(named)?,
        }
        Ok(())
    }

    fn strings(&self, count: usize) -> Result<Vec<Vec<u8>>, String> {
        let mut strings = Vec::new();
        let mut add = |string: &[u8]| {
            strings.push(string.to_vec());
            if strings.len() > count { Err(format!("it has more than {count} strings")) } else { Ok(()) }
        };
        match self.data {
            Data::Json(json) => json_values::for_each(json, |value| match value {
                Scalar::Text(text) => add(text.as_bytes()),
                other => Err(format!("{other} is not a string")),
            })?,
            // Each follows its length.
            Data::Binary(mut rest) => {
                while !rest.is_empty() {
                    let split = |(length, rest): (&[u8; 4], &'a [u8])| {
                        rest.split_at_checked(u32::from_le_bytes(*length) as usize)
                    };
                    let string;
                    (string, rest) = rest.split_first_chunk().and_then(split).ok_or("its last string is cut short")?;
                    add(string)?;
                }
            }
        }
        Ok(strings)
    }
}

fn fill_from_json(json: &RawValue, element: TensorType, room: &mut [u8]) -> Result<(), String> {
    let mut places = room.chunks_exact_mut((element.bits() / 8).max(1));
    let count = places.len();
    json_values::for_each(json, |value| {
        let place = places.next().ok_or_else(|| format!("it has more than the {count} values of its shape"))?;
        let unfit = || format!("{value} is no {}", protocol::datatype(element));
        json_values::store(value, element, place).ok_or_else(unfit)
    })?;
    match places.len() {
        0 => Ok(()),
        missing => Err(format!("it has {} values, and its shape takes {count}", count - missing)),
    }
}

/// One output that a request asks for.
pub(super) struct Wanted {
    name: String,
    index: usize,
    is_binary: bool,
}

/// Those of `outputs` that are `asked` for, or else all.
pub(super) fn match_outputs(outputs: &[TensorInfo], asked: &[Tensor], is_binary: bool) -> Result<Vec<Wanted>, Refusal> {
    let names = protocol::names("output", outputs);
    if asked.is_empty() {
        return Ok(names.into_iter().zip(0..).map(|(name, index)| Wanted { name, index, is_binary }).collect());
    }
    let wanted = |(index, tensor): (usize, &Tensor)| Wanted {
        name: tensor.name.clone(),
        index,
        is_binary: tensor.parameters.as_ref().and_then(|parameters| parameters.binary_data).unwrap_or(is_binary),
    };
    Ok(positions("output", &names, asked)?.into_iter().zip(asked).map(wanted).collect())
}

impl Wanted {
    /// About the most bytes that it adds to the reply.
    pub(super) fn size(&self, session: &Session) -> usize {
        /// A byte of a number takes up to so many characters, with its share of the comma.
        const CHARACTERS: usize = 5;
        session.outputs()[self.index].byte_count().saturating_mul(if self.is_binary { 1 } else { CHARACTERS })
    }

    /// Reads it from `session`. If it is binary, its bytes are added to `binary`.
    pub(super) fn read(&self, session: &Session, binary: &mut Vec<u8>) -> Result<Output, Refusal> {
        let info = &session.outputs()[self.index];
        let is_strings = info.element == TensorType::String;
        let start = binary.len();
        if self.is_binary {
            if is_strings {
                for string in session.output_strings(self.index)? {
                    binary.extend((string.len() as u32).to_le_bytes().iter().chain(string));
                }
            } else {
                binary.extend_from_slice(session.output_bytes(self.index)?);
            }
            return Ok(Output { tensor: Tensor::binary(self.name.clone(), info, binary.len() - start), json: None });
        }
        let json = if is_strings {
            let texts =
                Result::<Vec<_>, _>::from_iter(session.output_strings(self.index)?.into_iter().map(str::from_utf8));
            texts.ok().and_then(|texts| to_raw_value(&texts).ok())
        } else {
            json_values::list(info.element, session.output_bytes(self.index)?)
        };
        let unfit =
            || Refusal::bad(format!("the output {:?} has a value that JSON lacks; {ASK_FOR_BINARY}", self.name));
        let tensor = Tensor { parameters: None, ..Tensor::binary(self.name.clone(), info, 0) };
        Ok(Output { tensor, json: Some(json.ok_or_else(unfit)?) })
    }
}

/// A tensor of the reply, and the JSON that it borrows when that is written.
pub(super) struct Output {
    pub(super) tensor: Tensor<'static>,
    pub(super) json: Option<Box<RawValue>>,
}
