//! `.npy` and `.npz` files as inputs.

use std::io::Cursor;

use edgerun_session::TensorInfo;
use zip::ZipArchive;

use super::{Input, MAX_EXCESS_BYTES, Origin, Series, clamping_warning};
use crate::file::read_limited;
use crate::values::{Quantizer, is_float};
use crate::{Error, npy, real_values};

pub(super) const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

pub(super) fn read_npy(file: &[u8], tensor: &TensorInfo) -> Result<Input, Error> {
    let (found, data) = npy::read(file, tensor)?;
    let mismatch = || Error::NpyMismatch { found: found.to_string(), needed: tensor.clone() };
    let invocations = invocations(&found.shape, &tensor.shape).ok_or_else(mismatch)?;
    if found.element == tensor.element {
        return Ok(Input::new(vec![Series::of(tensor, data)], invocations, Origin::Numbers));
    }
    let values = real_values(&found, &data).ok_or_else(mismatch)?;
    // They might be real values, stored values or pixels.
    if !is_float(found.element) && !is_float(tensor.element) && tensor.quantization.is_some() {
        return Err(Error::NpyIntegers { found: found.element, needed: tensor.clone() });
    }
    let mut quantizer = Quantizer::new(tensor);
    quantizer.extend(values)?;
    Ok(Input {
        conversion: Some(format!("{} arrays are converted to {tensor:#}", found.element)),
        warnings: Vec::from_iter(clamping_warning(tensor, &quantizer)),
        ..Input::new(vec![Series::of(tensor, quantizer.bytes)], invocations, Origin::Numbers)
    })
}

/// Axes of size 1 do not count, and one more in front is a batch.
fn invocations(found: &[usize], needed: &[usize]) -> Option<usize> {
    let squeezed = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&size| size != 1));
    match found {
        _ if squeezed(found) == squeezed(needed) => Some(1),
        [batch, rest @ ..] if *batch > 0 && squeezed(rest) == squeezed(needed) && !rest.contains(&0) => Some(*batch),
        _ => None,
    }
}

/// Arrays go by a tensor's name, by its name in the signature, or by position if NumPy named them.
pub(super) fn read_npz(file: &[u8], tensors: &[TensorInfo], aliases: &[Option<String>]) -> Result<Input, Error> {
    let damaged = |error: zip::result::ZipError| Error::NpzDamaged(error.to_string());
    let mut archive = ZipArchive::new(Cursor::new(file)).map_err(damaged)?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let name = String::from_utf8_lossy(archive.by_index_raw(index).map_err(damaged)?.name_raw()).into_owned();
        arrays.extend(name.strip_suffix(".npy").map(|name| (name.to_owned(), index)));
    }
    if arrays.is_empty() {
        return Err(Error::NpzDamaged("it is a ZIP archive without arrays; save a spreadsheet as CSV".into()));
    }
    let find = |(position, (tensor, alias)): (usize, (&TensorInfo, &Option<String>))| {
        let bare = tensor.name.trim_start_matches("serving_default_").trim_end_matches(":0");
        let names = [Some(&*tensor.name), alias.as_deref(), Some(bare), Some(&format!("arr_{position}"))]
            .map(|name| arrays.iter().find(|(found, _)| Some(&**found) == name));
        names.into_iter().flatten().next().or(arrays.first().filter(|_| arrays.len() == 1 && tensors.len() == 1))
    };
    let chosen: Option<Vec<_>> = tensors.iter().zip(aliases).enumerate().map(find).collect();
    let is_distinct = |chosen: &Vec<&(String, usize)>| (1..chosen.len()).all(|at| !chosen[..at].contains(&chosen[at]));
    let chosen = chosen.filter(is_distinct).ok_or_else(|| Error::NpzNames {
        found: arrays.iter().map(|(name, _)| name.clone()).collect(),
        needed: tensors
            .iter()
            .zip(aliases)
            .map(|(tensor, alias)| alias.as_ref().unwrap_or(&tensor.name).clone())
            .collect(),
    })?;

    let mut parts = Vec::new();
    for ((name, index), tensor) in chosen.into_iter().zip(tensors) {
        let entry = archive.by_index(*index).map_err(damaged)?;
        let part = read_limited(entry, tensor.byte_count().saturating_add(MAX_EXCESS_BYTES))
            .and_then(|array| read_npy(&array, tensor));
        parts.push(part.map_err(|cause| Error::NpzArray { name: name.clone(), cause: cause.into() })?);
    }
    if parts.iter().any(|part| part.invocations != parts[0].invocations) {
        return Err(Error::NpzCounts(parts.iter().map(Input::invocations).collect()));
    }
    let mut whole = Input::new(Vec::new(), parts[0].invocations, Origin::Numbers);
    for part in parts {
        whole.series.extend(part.series);
        whole.warnings.extend(part.warnings);
        whole.conversion = whole.conversion.or(part.conversion);
    }
    Ok(whole)
}
