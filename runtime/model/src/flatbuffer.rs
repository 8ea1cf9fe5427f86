//! The FlatBuffers wire format, as far as models use it. Drivers read their own nested formats with it.

use core::marker::PhantomData;

use crate::{Error, Span};

/// A little-endian number that a file can hold.
pub trait Scalar: Copy {
    /// Reads the value that `bytes` starts with.
    fn read(bytes: &[u8]) -> Option<Self>;
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl Scalar for $type {
            fn read(bytes: &[u8]) -> Option<Self> {
                bytes.first_chunk().copied().map(Self::from_le_bytes)
            }
        }
    )*};
}
scalars!(i8, u8, u16, i32, u32, i64, u64, f32, f64);

impl Scalar for bool {
    fn read(bytes: &[u8]) -> Option<Self> {
        bytes.first().map(|&byte| byte != 0)
    }
}

/// `length` bytes from `start`. Positions are 64-bit, so that sums of 32-bit offsets cannot wrap on any target.
pub(crate) fn slice(bytes: &[u8], start: u64, length: u64) -> Result<&[u8], Error> {
    let end = start.saturating_add(length);
    let range = usize::try_from(start).ok().zip(usize::try_from(end).ok());
    range
        .and_then(|(start, end)| bytes.get(start..end))
        .ok_or(Error::Truncated { needed: end, length: bytes.len() as u64 })
}

pub(crate) fn scalar<T: Scalar>(bytes: &[u8], at: u64) -> Result<T, Error> {
    T::read(slice(bytes, at, size_of::<T>() as u64)?).ok_or(Error::Malformed("a number is cut short"))
}

fn follow(bytes: &[u8], at: u64) -> Result<u64, Error> {
    Ok(at + u64::from(scalar::<u32>(bytes, at)?))
}

/// A list of numbers inside the file.
#[derive(Clone, Copy, Debug)]
pub struct Vector<'a, T> {
    bytes: &'a [u8],
    element: PhantomData<T>,
}

impl<T> Default for Vector<'_, T> {
    fn default() -> Self {
        Self { bytes: &[], element: PhantomData }
    }
}

impl<'a, T: Scalar> Vector<'a, T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes.len() / size_of::<T>()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The element at `index`.
    pub fn get(&self, index: usize) -> Option<T> {
        T::read(self.bytes.get(index.checked_mul(size_of::<T>())?..)?)
    }

    /// The elements in order.
    pub fn iter(&self) -> impl Iterator<Item = T> + Clone + use<'a, T> {
        self.bytes.chunks_exact(size_of::<T>()).filter_map(T::read)
    }
}

/// A record whose fields are found through a vtable. The default has no fields.
#[derive(Clone, Copy, Debug, Default)]
pub struct Table<'a> {
    bytes: &'a [u8],
    start: u64,
    slots: Vector<'a, u16>,
}

impl<'a> Table<'a> {
    /// The table that a buffer starts from.
    pub fn root(bytes: &'a [u8]) -> Result<Self, Error> {
        Self::at(bytes, follow(bytes, 0)?)
    }

    fn at(bytes: &'a [u8], start: u64) -> Result<Self, Error> {
        let vtable = start
            .checked_add_signed(-i64::from(scalar::<i32>(bytes, start)?))
            .ok_or(Error::Malformed("a table's layout lies before the start of the file"))?;
        let length = scalar::<u16>(bytes, vtable)?;
        let slots = slice(bytes, vtable, length.into())?.get(4..).ok_or(Error::Malformed("a table has no layout"))?;
        Ok(Self { bytes, start, slots: Vector { bytes: slots, element: PhantomData } })
    }

    pub(crate) fn position(&self, field: usize) -> Option<u64> {
        self.slots.get(field).filter(|&offset| offset != 0).map(|offset| self.start + u64::from(offset))
    }

    /// The number in `field`.
    pub fn scalar<T: Scalar>(&self, field: usize, default: T) -> Result<T, Error> {
        self.position(field).map_or(Ok(default), |at| scalar(self.bytes, at))
    }

    /// The table in `field`.
    pub fn table(&self, field: usize) -> Result<Option<Self>, Error> {
        self.position(field).map(|at| Self::at(self.bytes, follow(self.bytes, at)?)).transpose()
    }

    /// Where the elements of a vector lie. An absent vector is empty.
    pub fn span(&self, field: usize, element_size: usize) -> Result<Span<'a>, Error> {
        let Some(at) = self.position(field) else { return Ok(Span::default()) };
        let start = follow(self.bytes, at)?;
        Span::new(self.bytes, start + 4, u64::from(scalar::<u32>(self.bytes, start)?) * element_size as u64)
    }

    /// The numbers in `field`.
    pub fn vector<T: Scalar>(&self, field: usize) -> Result<Vector<'a, T>, Error> {
        Ok(Vector { bytes: self.span(field, size_of::<T>())?.bytes, element: PhantomData })
    }

    /// A string, up to its first byte that is not UTF-8: a badly encoded name is no reason to refuse a model.
    pub fn text(&self, field: usize) -> Result<&'a str, Error> {
        Ok(self.span(field, 1)?.bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
    }

    /// The tables, or the byte strings, in `field`.
    pub fn tables(&self, field: usize) -> Result<Tables<'a>, Error> {
        let span = self.span(field, 4)?;
        Ok(Tables { bytes: self.bytes, start: span.offset, count: (span.bytes.len() / 4) as u32 })
    }
}

/// A list of tables.
#[derive(Clone, Copy, Debug)]
pub struct Tables<'a> {
    bytes: &'a [u8],
    start: u32,
    count: u32,
}

impl<'a> Tables<'a> {
    /// The number of entries.
    pub fn len(&self) -> u32 {
        self.count
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The table at `index`; `what` names its kind in the error.
    pub fn get(&self, index: u32, what: &'static str) -> Result<Table<'a>, Error> {
        Table::at(self.bytes, self.position(index, what)?)
    }

    /// The byte string at `index`, in a list of those.
    pub fn bytes(&self, index: u32, what: &'static str) -> Result<&'a [u8], Error> {
        let start = self.position(index, what)?;
        slice(self.bytes, start + 4, scalar::<u32>(self.bytes, start)?.into())
    }

    fn position(&self, index: u32, what: &'static str) -> Result<u64, Error> {
        if index >= self.count {
            return Err(Error::Index { what, index: index.into(), count: self.count });
        }
        follow(self.bytes, u64::from(self.start) + 4 * u64::from(index))
    }
}
