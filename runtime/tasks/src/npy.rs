//! NumPy's `.npy` files.

use std::ops::Range;

use edgerun_session::{TensorInfo, TensorType};

use crate::Error;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
/// The signature, the version and the length of the header.
pub(crate) const PREFIX_BYTES: usize = 12;
/// NumPy itself reads no more than 10,000.
const MAX_HEADER_BYTES: usize = 1 << 20;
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
    let layout = Layout::parse(file, tensor)?;
    let found = &layout.array;
    let data = &file[header_length(file)?..];
    if data.len() != found.byte_count() {
        return Err(Error::NpyLength { found_bytes: data.len(), needed: found.clone() });
    }
    if (found.element, &found.shape) != (tensor.element, &tensor.shape) {
        return Err(Error::NpyMismatch { found: found.to_string(), needed: tensor.clone() });
    }
    Ok(layout.in_native_order(data.to_vec()))
}

/// How any array of numbers lies in its file.
pub(crate) struct Layout {
    /// Its type and shape.
    pub(crate) array: TensorInfo,
    pub(crate) is_column_major: bool,
    /// The length of the numbers whose bytes must be reversed, if the file is big-endian.
    swapped_bytes: Option<usize>,
}

impl Layout {
    /// From the start of a file. `needed` only serves the message about another kind of array.
    pub(crate) fn parse(start: &[u8], needed: &TensorInfo) -> Result<Self, Error> {
        let text = start.get(header_range(start)?).ok_or(CUT_SHORT)?;
        let header = str::from_utf8(text).ok().and_then(Header::parse);
        let header = header.ok_or(Error::NpyDamaged("its header does not describe a plain array"))?;
        let code = header.descriptor.trim_start_matches(['<', '>', '|', '=']);
        let Some(&(element, _)) = TYPE_CODES.iter().find(|(_, known)| *known == code) else {
            let found = format!("{:?}{:?}", header.descriptor, header.shape);
            return Err(Error::NpyMismatch { found, needed: needed.clone() });
        };
        let number_bytes = element.bits() / 8 / if code.starts_with('c') { 2 } else { 1 };
        Ok(Self {
            array: TensorInfo::new("", element, &header.shape, None),
            is_column_major: header.is_column_major,
            swapped_bytes: header.descriptor.starts_with('>').then_some(number_bytes),
        })
    }

    /// `data` as little-endian bytes in row-major order. In column-major order, it must be the whole array.
    pub(crate) fn in_native_order(&self, mut data: Vec<u8>) -> Vec<u8> {
        if self.is_column_major {
            data = row_major(&data, &self.array.shape, self.array.element.bits() / 8);
        }
        if let Some(number_bytes) = self.swapped_bytes {
            data.chunks_exact_mut(number_bytes).for_each(<[u8]>::reverse);
        }
        data
    }
}

const CUT_SHORT: Error = Error::NpyDamaged("it ends within its header");

/// Where the data begins, in a file that begins with `start`.
pub(crate) fn header_length(start: &[u8]) -> Result<usize, Error> {
    Ok(header_range(start)?.end)
}

/// Where the dictionary lies.
fn header_range(start: &[u8]) -> Result<Range<usize>, Error> {
    let (length, rest) = match start.strip_prefix(MAGIC).ok_or(Error::NpyDamaged("it lacks the signature"))? {
        [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        [] | [1..=3, ..] => return Err(CUT_SHORT),
        [version, ..] => return Err(Error::NpyVersion(*version)),
    };
    let first = start.len() - rest.len();
    Ok(first..first + Some(length as usize).filter(|&length| length <= MAX_HEADER_BYTES).ok_or(CUT_SHORT)?)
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
