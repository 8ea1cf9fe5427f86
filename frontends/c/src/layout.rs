//! TensorFlow Lite's structures for a tensor, which many programs read in place of calling the functions.
//!
//! `common.h` declares them. Pointers are kept as addresses.

use std::ffi::{CStr, c_int};

use edgerun::TensorType;

/// The types in the order of `TfLiteType`, from 1, with their names there.
pub const TYPES: [(TensorType, &CStr); 23] = [
    (TensorType::Float32, c"FLOAT32"),
    (TensorType::Int32, c"INT32"),
    (TensorType::Uint8, c"UINT8"),
    (TensorType::Int64, c"INT64"),
    (TensorType::String, c"STRING"),
    (TensorType::Bool, c"BOOL"),
    (TensorType::Int16, c"INT16"),
    (TensorType::Complex64, c"COMPLEX64"),
    (TensorType::Int8, c"INT8"),
    (TensorType::Float16, c"FLOAT16"),
    (TensorType::Float64, c"FLOAT64"),
    (TensorType::Complex128, c"COMPLEX128"),
    (TensorType::Uint64, c"UINT64"),
    (TensorType::Resource, c"RESOURCE"),
    (TensorType::Variant, c"VARIANT"),
    (TensorType::Uint32, c"UINT32"),
    (TensorType::Uint16, c"UINT16"),
    (TensorType::Int4, c"INT4"),
    (TensorType::Bfloat16, c"BFLOAT16"),
    (TensorType::Unknown, c"INT2"),
    (TensorType::Unknown, c"UINT4"),
    (TensorType::Unknown, c"FLOAT8_E4M3FN"),
    (TensorType::Unknown, c"FLOAT8_E5M2"),
];

/// The `TfLiteType` of `element`.
pub fn type_code(element: TensorType) -> c_int {
    let position = TYPES.iter().position(|(known, _)| *known == element && element != TensorType::Unknown);
    position.map_or(0, |position| position as c_int + 1)
}

/// `TfLiteAllocationType`.
pub const CONSTANT: c_int = 1;
pub const IN_ARENA: c_int = 2;
pub const PERSISTENT: c_int = 3;

/// `kTfLiteAffineQuantization`.
pub const AFFINE: c_int = 1;
/// `kTfLiteNullBufferHandle`.
pub const NO_BUFFER: c_int = -1;

/// `TfLiteQuantizationParams`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Parameters {
    pub scale: f32,
    pub zero_point: i32,
}

/// `TfLiteQuantization`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Quantization {
    pub kind: c_int,
    pub parameters: usize,
}

/// `TfLiteTensor`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Fields {
    pub element: c_int,
    pub data: usize,
    pub dims: usize,
    pub parameters: Parameters,
    pub allocation_type: c_int,
    pub bytes: usize,
    pub allocation: usize,
    pub name: usize,
    pub delegate: usize,
    pub buffer_handle: c_int,
    pub data_is_stale: bool,
    pub is_variable: bool,
    pub quantization: Quantization,
    pub sparsity: usize,
    pub dims_signature: usize,
}

/// A `TfLiteIntArray` or a `TfLiteFloatArray`: the length, and then the values.
#[derive(Default)]
pub struct Array(Vec<c_int>);

impl Array {
    pub fn new(values: impl Iterator<Item = c_int>) -> Self {
        let mut words = Vec::from_iter([0].into_iter().chain(values));
        words[0] = words.len() as c_int - 1;
        Self(words)
    }

    pub fn values(&self) -> &[c_int] {
        &self.0[1..]
    }

    pub fn address(&self) -> usize {
        self.0.as_ptr().expose_provenance()
    }
}

/// A `TfLiteAffineQuantization`, and after it the arrays that it points at.
#[repr(C)]
pub struct Affine {
    scale: usize,
    zero_point: usize,
    quantized_dimension: i32,
    arrays: [Array; 2],
}

impl Affine {
    /// None if the tensor is not quantized.
    pub fn new(declared: &edgerun_model::Quantization) -> Option<Self> {
        let edgerun_model::Quantization { scales, zero_points, axis, .. } = declared;
        // A file may give one zero point for all channels, and C programs expect one for each.
        let zero_point = |channel| zero_points.get(channel).or(zero_points.get(0)).unwrap_or(0) as c_int;
        let zero_points = Array::new((0..scales.len()).map(zero_point));
        let scales = Array::new(scales.iter().map(|scale| scale.to_bits().cast_signed()));
        (!scales.values().is_empty()).then(|| Self {
            scale: scales.address(),
            zero_point: zero_points.address(),
            quantized_dimension: *axis,
            arrays: [scales, zero_points],
        })
    }

    /// Its scale and zero point, if it has only one of each.
    pub fn for_whole_tensor(&self) -> Option<Parameters> {
        let [[scale], [zero_point]] = self.arrays.each_ref().map(Array::values) else { return None };
        Some(Parameters { scale: f32::from_bits(scale.cast_unsigned()), zero_point: *zero_point })
    }
}
