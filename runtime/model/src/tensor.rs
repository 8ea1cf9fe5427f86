use core::fmt;

use crate::flatbuffer::Table;
use crate::{Error, Model, Span, Vector};

macro_rules! tensor_types {
    ($($code:literal $variant:ident $name:literal $bits:literal,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u8)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        pub enum TensorType {
            $(#[doc = concat!("`", $name, "`")] $variant = $code,)*
            /// A type that is newer than this reader.
            Unknown = 255,
        }

        impl TensorType {
            /// The type that the file format numbers `code`.
            pub const fn from_code(code: u8) -> Self {
                match code {
                    $($code => Self::$variant,)*
                    _ => Self::Unknown,
                }
            }

            /// The name that NumPy and the TFLite tools use.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Unknown => "unknown",
                }
            }

            /// The bits in one element; 0 where that is not fixed.
            pub const fn bits(self) -> usize {
                match self {
                    $(Self::$variant => $bits,)*
                    Self::Unknown => 0,
                }
            }
        }
    };
}

tensor_types! {
    0 Float32 "float32" 32,
    1 Float16 "float16" 16,
    2 Int32 "int32" 32,
    3 Uint8 "uint8" 8,
    4 Int64 "int64" 64,
    5 String "string" 0,
    6 Bool "bool" 8,
    7 Int16 "int16" 16,
    8 Complex64 "complex64" 64,
    9 Int8 "int8" 8,
    10 Float64 "float64" 64,
    11 Complex128 "complex128" 128,
    12 Uint64 "uint64" 64,
    13 Resource "resource" 0,
    14 Variant "variant" 0,
    15 Uint32 "uint32" 32,
    16 Uint16 "uint16" 16,
    17 Int4 "int4" 4,
    18 Bfloat16 "bfloat16" 16,
}

impl fmt::Display for TensorType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// How stored integers map to real values: `real = scale * (stored - zero_point)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantization<'a> {
    /// One scale, one for each index along `axis`, or none if the tensor is not quantized.
    pub scales: Vector<'a, f32>,
    /// As many zero points as scales.
    pub zero_points: Vector<'a, i64>,
    /// The axis that several scales run along.
    pub axis: i32,
    /// Whether a blockwise or custom scheme replaces the formula above.
    pub has_details: bool,
}

/// A tensor as the file declares it.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    pub(crate) table: Table<'a>,
    /// The type of its elements.
    pub element: TensorType,
    /// The declared dimensions, outermost first.
    pub shape: Vector<'a, i32>,
    /// A constant's bytes; empty for any other tensor.
    pub data: Span<'a>,
    /// Its quantization.
    pub quantization: Quantization<'a>,
    /// Whether it keeps its value from one invocation to the next.
    pub is_variable: bool,
    /// Whether `data` is in a compressed, sparse layout.
    pub is_sparse: bool,
    /// Whether its bytes are kept in another file.
    pub is_external: bool,
}

impl<'a> Tensor<'a> {
    pub(crate) fn read(model: &Model<'a>, table: Table<'a>) -> Result<Self, Error> {
        let quantization = table.table(4)?.unwrap_or_default();
        table.span(3, 1)?;
        Ok(Self {
            table,
            element: TensorType::from_code(table.scalar(1, 0)?),
            shape: table.vector(0)?,
            data: model.buffer(table.scalar(2, 0)?)?,
            quantization: Quantization {
                scales: quantization.vector(2)?,
                zero_points: quantization.vector(3)?,
                axis: quantization.scalar(6, 0)?,
                has_details: quantization.scalar::<u8>(4, 0)? != 0,
            },
            is_variable: table.scalar(5, false)?,
            is_sparse: table.table(6)?.is_some(),
            is_external: table.scalar::<u32>(10, 0)? != 0,
        })
    }

    /// The declared dimensions with -1 for each that the caller may choose; empty if the file does not say.
    pub fn shape_signature(&self) -> Vector<'a, i32> {
        self.table.vector(7).unwrap_or_default()
    }

    /// Its name, which may be empty and need not be unique.
    pub fn name(&self) -> &'a str {
        self.table.text(3).unwrap_or_default()
    }
}
