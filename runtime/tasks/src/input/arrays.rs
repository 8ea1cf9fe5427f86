//! `.npy` and `.npz` files as inputs.

use std::io::{self, Cursor, Read};

use edgerun_session::TensorInfo;
use zip::ZipArchive;

use super::lookahead::up_to;
use super::lookahead::{Lookahead, Source};
use super::{Input, MAX_EXCESS_BYTES, Origin, Series, bare_name, clamping_warning};
use crate::file::read_limited;
use crate::values::{Quantizer, is_float};
use crate::{Error, npy, real_values};

/// A batch is read in parts of about this size.
const PART_BYTES: usize = 1 << 20;

/// The entries of a `.npy` file, some at a time.
pub(super) struct Batch<'a> {
    source: Source<'a>,
    layout: npy::Layout,
    tensor: TensorInfo,
    pub(super) invocations: usize,
    done: usize,
    has_warned: bool,
}

impl<'a> Batch<'a> {
    pub(super) fn open(mut start: Lookahead<'a>, tensor: &TensorInfo) -> Result<Self, Error> {
        start.fill(npy::PREFIX_BYTES)?;
        let header_bytes = npy::header_length(start.bytes())?;
        let mut source = start.rewound();
        let layout = npy::Layout::parse(&up_to(&mut source, header_bytes)?, tensor)?;
        let found = &layout.array;
        let mismatch = || Error::NpyMismatch { found: found.to_string(), needed: tensor.clone() };
        let invocations = invocations(&found.shape, &tensor.shape).ok_or_else(mismatch)?;
        Ok(Self { source, layout, tensor: tensor.clone(), invocations, done: 0, has_warned: false })
    }

    pub(super) fn next(&mut self) -> Result<Option<Input>, Error> {
        let entry_bytes = self.layout.array.byte_count() / self.invocations;
        // In Fortran's order, each entry is spread over the whole file.
        let most = if self.layout.is_column_major { usize::MAX } else { (PART_BYTES / entry_bytes.max(1)).max(1) };
        self.read(most)
    }

    /// Up to `most` entries.
    pub(super) fn read(&mut self, most: usize) -> Result<Option<Input>, Error> {
        let count = most.min(self.invocations - self.done);
        if count == 0 {
            return Ok(None);
        }
        let whole = &self.layout.array;
        let entry_bytes = whole.byte_count() / self.invocations;
        let limit_bytes = entry_bytes.saturating_add(MAX_EXCESS_BYTES);
        if count * entry_bytes > limit_bytes {
            return Err(Error::TooLarge { limit_bytes });
        }
        let data = up_to(&mut self.source, count * entry_bytes)?;
        let mut found_bytes = self.done * entry_bytes + data.len();
        self.done += count;
        if self.done == self.invocations {
            found_bytes += io::copy(&mut self.source.by_ref().take(PART_BYTES as u64), &mut io::sink())? as usize;
        }
        if found_bytes != self.done * entry_bytes {
            return Err(Error::NpyLength { found_bytes, needed: whole.clone() });
        }
        let mut input = converted(whole, self.layout.in_native_order(data), count, &self.tensor)?;
        if self.has_warned {
            input.warnings.clear();
        }
        self.has_warned |= !input.warnings.is_empty();
        Ok(Some(input))
    }
}

fn read_npy(file: &[u8], tensor: &TensorInfo) -> Result<Input, Error> {
    Batch::open(Lookahead::new(Box::new(file)), tensor)?.read(usize::MAX)?.ok_or(Error::Empty)
}

/// The input from `data`, which holds so many `invocations` of the array `found`.
fn converted(found: &TensorInfo, data: Vec<u8>, invocations: usize, tensor: &TensorInfo) -> Result<Input, Error> {
    let mismatch = || Error::NpyMismatch { found: found.to_string(), needed: tensor.clone() };
    if found.element == tensor.element {
        return Ok(Input::new(vec![Series::of(tensor, data)], invocations, Origin::Numbers));
    }
    let values = real_values(found, &data).ok_or_else(mismatch)?;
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
        let bare = bare_name(tensor);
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
