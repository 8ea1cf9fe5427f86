//! NumPy's `.npy` files.

use edgerun_session::{TensorInfo, TensorType};

use crate::Error;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
const DATA_ALIGNMENT: usize = 64;

/// NumPy's code for each type: its kind, and its size in bytes.
const TYPE_CODES: [(TensorType, &str); 14] = [
    (TensorType::Bool, "b1"),
    (TensorType::Int8, "i1"),
    (TensorType::Int16, "i2"),
    (TensorType::Int32, "i4"),
    (TensorType::Int64, "i8"),
    (TensorType::Uint8, "u1"),
    (TensorType::Uint16, "u2"),
    (TensorType::Uint32, "u4"),
    (TensorType::Uint64, "u8"),
    (TensorType::Float16, "f2"),
    (TensorType::Float32, "f4"),
    (TensorType::Float64, "f8"),
    (TensorType::Complex64, "c8"),
    (TensorType::Complex128, "c16"),
];

/// The data of a file that has the type and shape of `tensor`, as little-endian bytes in row-major order.
pub fn decode(file: &[u8], tensor: &TensorInfo) -> Result<Vec<u8>, Error> {
    let (found, data) = read(file, tensor)?;
    if (found.element, &found.shape) != (tensor.element, &tensor.shape) {
        return Err(Error::NpyMismatch { found: found.to_string(), needed: tensor.clone() });
    }
    Ok(data)
}

/// The type, shape and data of any array of numbers. `needed` only serves the message about another kind of array.
pub(crate) fn read(file: &[u8], needed: &TensorInfo) -> Result<(TensorInfo, Vec<u8>), Error> {
    let (header, data) = Header::split_off(file)?;
    let code = header.descriptor.trim_start_matches(['<', '>', '|', '=']);
    let Some(&(element, _)) = TYPE_CODES.iter().find(|(_, known)| *known == code) else {
        let found = format!("{:?}{:?}", header.descriptor, header.shape);
        return Err(Error::NpyMismatch { found, needed: needed.clone() });
    };
    let found = TensorInfo::new("", element, &header.shape, None);
    if data.len() != found.byte_count() {
        return Err(Error::NpyLength { found_bytes: data.len(), needed: found });
    }
    let element_bytes = element.bits() / 8;
    let mut data = if header.is_column_major { row_major(data, &found.shape, element_bytes) } else { data.to_vec() };
    if header.descriptor.starts_with('>') {
        let number_bytes = if code.starts_with('c') { element_bytes / 2 } else { element_bytes };
        data.chunks_exact_mut(number_bytes).for_each(<[u8]>::reverse);
    }
    Ok((found, data))
}

/// A file that holds `data`, the bytes of `tensor`.
pub fn encode(tensor: &TensorInfo, data: &[u8]) -> Result<Vec<u8>, Error> {
    if data.len() != tensor.byte_count() {
        return Err(Error::NpyLength { found_bytes: data.len(), needed: tensor.clone() });
    }
    Ok([&header(tensor)?, data].concat())
}

/// What precedes the bytes of `tensor` in a file.
pub fn header(tensor: &TensorInfo) -> Result<Vec<u8>, Error> {
    let known = TYPE_CODES.iter().find(|(element, _)| *element == tensor.element);
    let (_, code) = known.ok_or(Error::UnsupportedType(tensor.element))?;
    let order = if tensor.element.bits() == 8 { '|' } else { '<' };
    let sizes: Vec<_> = tensor.shape.iter().map(usize::to_string).collect();
    let shape = sizes.join(", ") + if sizes.len() == 1 { "," } else { "" };
    let header = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");

    let header_start = MAGIC.len() + 4;
    let data_start = (header_start + header.len() + 1).next_multiple_of(DATA_ALIGNMENT);
    let length = u16::try_from(data_start - header_start).map_err(|_| Error::NpyDamaged("too many dimensions"))?;
    let mut file = [MAGIC, &[1, 0], &length.to_le_bytes(), header.as_bytes()].concat();
    file.resize(data_start - 1, b' ');
    file.push(b'\n');
    Ok(file)
}

/// The Python dictionary that precedes the data.
struct Header<'a> {
    descriptor: &'a str,
    is_column_major: bool,
    shape: Vec<usize>,
}

impl<'a> Header<'a> {
    fn split_off(file: &'a [u8]) -> Result<(Self, &'a [u8]), Error> {
        let cut_short = || Error::NpyDamaged("it ends within its header");
        let (length, rest) = match file.strip_prefix(MAGIC).ok_or(Error::NpyDamaged("it lacks the signature"))? {
            [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
            [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
            [] | [1..=3, ..] => return Err(cut_short()),
            [version, ..] => return Err(Error::NpyVersion(*version)),
        };
        let (text, data) = rest.split_at_checked(length as usize).ok_or_else(cut_short)?;
        let header = str::from_utf8(text).ok().and_then(Self::parse);
        Ok((header.ok_or(Error::NpyDamaged("its header does not describe a plain array"))?, data))
    }

    fn parse(text: &'a str) -> Option<Self> {
        const QUOTES: [char; 2] = ['\'', '"'];
        let value = |key: &str| {
            let after_key = text.split_once(key)?.1.strip_prefix(QUOTES)?;
            Some(after_key.trim_start().strip_prefix(':')?.trim_start())
        };
        let descriptor = value("descr")?.strip_prefix(QUOTES)?.split_once(QUOTES)?.0;
        let is_column_major = match value("fortran_order")?.split([',', '}']).next()?.trim_end() {
            "True" => true,
            "False" => false,
            _ => return None,
        };
        let sizes = value("shape")?.strip_prefix('(')?.split_once(')')?.0.trim().split_terminator(',');
        // Python 2 wrote long integers with a suffix.
        let shape = sizes.map(|size| size.trim().trim_end_matches('L').parse().ok()).collect::<Option<_>>()?;
        // That is NumPy's limit, and it bounds the work of transposing.
        (Vec::len(&shape) <= 64).then_some(Self { descriptor, is_column_major, shape })
    }
}

fn row_major(column_major: &[u8], shape: &[usize], element_bytes: usize) -> Vec<u8> {
    let mut data = Vec::with_capacity(column_major.len());
    for index in 0..column_major.len() / element_bytes {
        // The axis that runs fastest in the result runs slowest in the source.
        let (_, source) = shape.iter().rfold((index, 0), |(rest, at), size| (rest / size, at * size + rest % size));
        data.extend_from_slice(&column_major[source * element_bytes..][..element_bytes]);
    }
    data
}
