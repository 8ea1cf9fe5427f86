use crate::flatbuffer::{self, Table, Tables};
use crate::graph::{BYTES_PER_ITEM, spend};
use crate::{Builtin, Error, OpCode, Subgraph};

/// A run of bytes and its place in the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span<'a> {
    /// The position of the first byte.
    pub offset: u32,
    /// The bytes, at no particular alignment.
    pub bytes: &'a [u8],
}

impl<'a> Span<'a> {
    pub(crate) fn new(file: &'a [u8], start: u64, length: u64) -> Result<Self, Error> {
        let bytes = flatbuffer::slice(file, start, length)?;
        Ok(Self { offset: u32::try_from(start).map_err(|_| Error::TooLarge)?, bytes })
    }

    /// The bytes of `table`: in vector `field`, or behind the flatbuffer at the offset and size in the fields from `outside`.
    pub(crate) fn inside_or_outside(
        file: &'a [u8],
        table: &Table<'a>,
        field: usize,
        outside: usize,
    ) -> Result<Self, Error> {
        match table.scalar::<u64>(outside, 0)? {
            // Writers leave 1 as a placeholder.
            0 | 1 => table.span(field, 1),
            offset => Self::new(file, offset, table.scalar(outside + 1, 0)?),
        }
    }
}

/// A named entry point.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Signature<'a> {
    /// Its name, such as `serving_default`.
    pub name: &'a str,
    /// The subgraph that it runs.
    pub subgraph: u32,
    table: Table<'a>,
}

impl<'a> Signature<'a> {
    /// The name of each input, and its tensor in the subgraph.
    pub fn inputs(&self) -> Result<impl Iterator<Item = Result<(&'a str, u32), Error>> + use<'a>, Error> {
        self.names(0)
    }

    /// The name and the tensor of each output.
    pub fn outputs(&self) -> Result<impl Iterator<Item = Result<(&'a str, u32), Error>> + use<'a>, Error> {
        self.names(1)
    }

    fn names(&self, field: usize) -> Result<impl Iterator<Item = Result<(&'a str, u32), Error>> + use<'a>, Error> {
        let list = self.table.tables(field)?;
        Ok((0..list.len()).map(move |index| {
            let entry = list.get(index, "signature tensor")?;
            Ok((entry.text(0)?, entry.scalar(1, 0)?))
        }))
    }
}

/// A `.tflite` file.
#[derive(Clone, Copy, Debug)]
pub struct Model<'a> {
    bytes: &'a [u8],
    root: Table<'a>,
    codes: Tables<'a>,
    subgraphs: Tables<'a>,
    buffers: Tables<'a>,
    main: u32,
}

impl<'a> Model<'a> {
    /// Checks the structure of the whole file: every tensor, operator and buffer, and the indices between them.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let model = Self::reopen(bytes)?;
        for index in 0..model.buffers.len() {
            model.buffer(index)?;
        }
        let mut budget = bytes.len();
        for index in 0..model.subgraph_count() {
            model.subgraph(index)?.check(&mut budget)?;
        }
        for signature in model.signatures()? {
            spend(&mut budget, 1 + signature?.name.len() / BYTES_PER_ITEM)?;
        }
        Ok(model)
    }

    /// Views bytes that have passed [`Model::parse`] before, in a time that does not grow with the model. Other bytes
    /// are safe too, but their faults show only as they are read.
    #[doc(hidden)]
    pub fn reopen(bytes: &'a [u8]) -> Result<Self, Error> {
        if bytes.is_empty() {
            return Err(Error::Empty);
        }
        if bytes.get(4..8) != Some(b"TFL3") {
            return Err(Error::NotTflite);
        }
        u32::try_from(bytes.len()).map_err(|_| Error::TooLarge)?;
        let root = Table::root(bytes)?;
        let version = root.scalar(0, 0)?;
        if version != 3 {
            return Err(Error::Version(version));
        }
        let model =
            Self { bytes, root, codes: root.tables(1)?, subgraphs: root.tables(2)?, buffers: root.tables(4)?, main: 0 };
        if model.subgraph_count() == 0 {
            return Err(Error::Malformed("it has no graph"));
        }
        Ok(model)
    }

    /// The whole file.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The converter's note about the model.
    pub fn description(&self) -> Result<&'a str, Error> {
        self.root.text(3)
    }

    /// The number of subgraphs, at least 1.
    pub fn subgraph_count(&self) -> u32 {
        self.subgraphs.len()
    }

    /// The number of the *main graph*, which an invocation runs: 0, unless a signature has been chosen.
    pub fn main(&self) -> u32 {
        self.main
    }

    /// This file, with the subgraph of the signature called `name` as its main graph.
    pub fn with_signature(self, name: &str) -> Result<Self, Error> {
        let signature = self.signatures()?.flatten().find(|signature| signature.name == name);
        let main = signature.ok_or(Error::NoSuchSignature)?.subgraph;
        self.subgraph(main).and(Ok(Self { main, ..self }))
    }

    /// A subgraph.
    pub fn subgraph(&self, index: u32) -> Result<Subgraph<'a>, Error> {
        Subgraph::read(*self, self.subgraphs.get(index, "subgraph")?)
    }

    /// The model's named entry points.
    pub fn signatures(&self) -> Result<impl Iterator<Item = Result<Signature<'a>, Error>> + use<'a>, Error> {
        let list = self.root.tables(7)?;
        Ok((0..list.len()).map(move |index| {
            let entry = list.get(index, "signature")?;
            Ok(Signature { name: entry.text(2)?, subgraph: entry.scalar(4, 0)?, table: entry })
        }))
    }

    /// The metadata buffer called `name`, such as `TFLITE_METADATA`.
    pub fn metadata(&self, name: &str) -> Result<Option<&'a [u8]>, Error> {
        let entries = self.root.tables(6)?;
        for index in 0..entries.len() {
            let entry = entries.get(index, "metadata entry")?;
            if entry.span(0, 1)?.bytes == name.as_bytes() {
                return Ok(Some(self.buffer(entry.scalar(1, 0)?)?.bytes));
            }
        }
        Ok(None)
    }

    /// Where the file keeps the offsets of the main graph's list of outputs and of the list of signatures, if it has them.
    /// Pointing one at a list that is appended to the file replaces that list.
    pub fn list_offsets(&self) -> Result<[Option<u64>; 2], Error> {
        Ok([self.subgraphs.get(self.main(), "subgraph")?.position(2), self.root.position(7)])
    }

    pub(crate) fn buffer(&self, index: u32) -> Result<Span<'a>, Error> {
        if index == 0 && self.buffers.is_empty() {
            return Ok(Span::default());
        }
        Span::inside_or_outside(self.bytes, &self.buffers.get(index, "buffer")?, 0, 1)
    }

    pub(crate) fn code(&self, index: u32) -> Result<OpCode<'a>, Error> {
        let table = self.codes.get(index, "operator code")?;
        // Old files fill only the one-byte field; in new ones it stops at 127.
        let code = Builtin(table.scalar::<i32>(3, 0)?.max(table.scalar::<i8>(0, 0)?.into()));
        Ok(if code == Builtin::CUSTOM { OpCode::Custom(table.text(1)?) } else { OpCode::Builtin(code) })
    }
}
