//! Where a value's bytes are.

/// Where a value's bytes are, or why it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// Nothing has written it so far.
    Undefined,
    /// A constant in the model's file.
    File,
    /// A constant that is computed at load.
    Folded {
        /// Where it is among the early values, which are at hand during lowering in case a shape depends on them.
        early: Option<u32>,
        /// Whether it may differ for other input shapes.
        follows_shapes: bool,
    },
    /// In the workspace, for a part of each invocation.
    Activation {
        /// Whether it may still become a [`Storage::Part`] of another.
        is_movable: bool,
    },
    /// Within the activation numbered `whole`.
    Part { whole: u32 },
    /// In the workspace, while one operator runs.
    Scratch,
    /// In the workspace for good. After a reset, each of its bytes is `fill`.
    State { fill: u8 },
    /// The bytes of the value numbered `owner`, in another shape.
    Alias { owner: u32 },
    /// None: it names the resource variable of this number.
    Handle { variable: u32 },
    /// None: it has no elements, like the shape of a scalar.
    Empty,
    /// None: it is the result of the SLICE at this position, whose size depends on the data.
    OpenSlice { operator: u32 },
    /// None: it is a tensor list of this length, whose items have no shape yet.
    NewList { length: u32 },
    /// None: it names a hash table.
    HashTable { id: u32 },
    /// None: a fusion has made it needless.
    Fused,
}

const NOT_EARLY: u32 = u32::MAX;

/// Records lie in bytes that the caller lends, so a storage is kept as two plain words. Zeros are [`Storage::Undefined`].
impl Storage {
    pub(super) fn encode(self) -> [u32; 2] {
        match self {
            Self::Undefined => [0, 0],
            Self::File => [1, 0],
            Self::Folded { early, follows_shapes } => [2 + u32::from(follows_shapes), early.unwrap_or(NOT_EARLY)],
            Self::Activation { is_movable } => [4, is_movable.into()],
            Self::Part { whole } => [5, whole],
            Self::Scratch => [6, 0],
            Self::State { fill } => [7, fill.into()],
            Self::Alias { owner } => [8, owner],
            Self::Handle { variable } => [9, variable],
            Self::Empty => [10, 0],
            Self::OpenSlice { operator } => [11, operator],
            Self::Fused => [12, 0],
            Self::NewList { length } => [13, length],
            Self::HashTable { id } => [14, id],
        }
    }

    pub(super) fn decode([tag, field]: [u32; 2]) -> Self {
        match tag {
            1 => Self::File,
            2 | 3 => Self::Folded { early: (field != NOT_EARLY).then_some(field), follows_shapes: tag == 3 },
            4 => Self::Activation { is_movable: field == 1 },
            5 => Self::Part { whole: field },
            6 => Self::Scratch,
            7 => Self::State { fill: field as u8 },
            8 => Self::Alias { owner: field },
            9 => Self::Handle { variable: field },
            10 => Self::Empty,
            11 => Self::OpenSlice { operator: field },
            12 => Self::Fused,
            13 => Self::NewList { length: field },
            14 => Self::HashTable { id: field },
            _ => Self::Undefined,
        }
    }

    /// Whether the value is known before the model runs.
    pub(crate) fn is_constant(self) -> bool {
        matches!(self, Self::File | Self::Folded { .. })
    }

    /// Whether an invocation computes the value, or is given it.
    pub(crate) fn is_activation(self) -> bool {
        matches!(self, Self::Activation { .. } | Self::Part { .. })
    }
}

#[cfg(test)]
#[test]
fn every_storage_survives_its_encoding() {
    use Storage::*;
    let early = Folded { early: Some(0), follows_shapes: true };
    let late = Folded { early: None, follows_shapes: false };
    let with_bytes = [File, early, late, Activation { is_movable: true }, Part { whole: 3 }, Scratch];
    let others = [Undefined, State { fill: 128 }, Alias { owner: 7 }, Handle { variable: 2 }, Empty, Fused];
    for storage in with_bytes.into_iter().chain(others).chain([
        OpenSlice { operator: 9 },
        NewList { length: 4 },
        HashTable { id: 5 },
    ]) {
        assert_eq!(Storage::decode(storage.encode()), storage);
    }
}
