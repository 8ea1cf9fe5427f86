use std::fmt;

use edgerun_core::Element;
use edgerun_model::TensorType;

/// How a tensor's integers map to real values: `real = scale * (stored - zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantization {
    /// The real value of one step.
    pub scale: f32,
    /// The stored value that stands for zero.
    pub zero_point: i32,
}

impl Quantization {
    /// The stored value that is nearest to `real`, as the QUANTIZE operator finds it. NaN becomes 0.
    pub fn quantize<T: Quantized>(self, real: f32) -> T {
        T::saturating(f64::from((real / self.scale).round()) + f64::from(self.zero_point))
    }

    /// The real value that `stored` stands for.
    pub fn dequantize<T: Quantized>(self, stored: T) -> f32 {
        (f64::from(self.scale) * (stored.into() - f64::from(self.zero_point))) as f32
    }
}

/// A type that holds quantized values: `u8`, `i8`, `i16` or `i32`.
pub trait Quantized: Element + Into<f64> + sealed::Saturating {}

mod sealed {
    pub trait Saturating {
        fn saturating(value: f64) -> Self;
    }
}

macro_rules! quantized {
    ($($type:ty),*) => {$(
        impl Quantized for $type {}

        impl sealed::Saturating for $type {
            fn saturating(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}
quantized!(u8, i8, i16, i32);

/// What an input or an output of a model holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its name in the model, which may be empty.
    pub name: String,
    /// The type of its elements.
    pub element: TensorType,
    /// Its dimensions, outermost first.
    pub shape: Vec<usize>,
    /// The axes whose size the model leaves open. In an input, [`Options::input_shape`](crate::Options::input_shape)
    /// chooses them. In an output they follow from the inputs' shapes, or from the data.
    pub free_axes: Vec<usize>,
    /// Its quantization, if it has one scale for the whole tensor.
    pub quantization: Option<Quantization>,
    /// Whether it is an output whose shape each invocation decides, as after a WHERE.
    pub is_sized_by_data: bool,
}

impl TensorInfo {
    /// Describes a tensor.
    pub fn new(
        name: impl Into<String>,
        element: TensorType,
        shape: &[usize],
        quantization: Option<Quantization>,
    ) -> Self {
        Self {
            name: name.into(),
            element,
            shape: shape.to_vec(),
            free_axes: Vec::new(),
            quantization,
            is_sized_by_data: false,
        }
    }

    /// Describes a tensor of a model, with its `inferred` shape if there is one.
    pub(crate) fn describe(tensor: &edgerun_model::Tensor, inferred: Option<&[u32]>) -> Self {
        let shape: Vec<_> = match inferred {
            Some(sizes) => sizes.iter().map(|&size| size as usize).collect(),
            None => tensor.shape.iter().map(|size| size.max(0) as usize).collect(),
        };
        let edgerun_model::Quantization { scales, zero_points, .. } = tensor.quantization;
        let zero_point = zero_points.get(0).unwrap_or(0) as i32;
        let quantization = scales
            .get(0)
            .filter(|&scale| scales.len() == 1 && scale > 0.0)
            .map(|scale| Quantization { scale, zero_point });
        let signature = tensor.shape_signature();
        let free_axes = (0..shape.len())
            .filter(|&axis| signature.get(axis) == Some(-1) || tensor.shape.get(axis) == Some(-1))
            .collect();
        Self {
            name: tensor.name().into(),
            element: tensor.element,
            shape,
            free_axes,
            quantization,
            is_sized_by_data: false,
        }
    }

    /// Whether its bytes mean the same as those of `other`, whatever their names.
    pub(crate) fn holds_the_same_as(&self, other: &Self) -> bool {
        (self.element, &self.shape, self.quantization) == (other.element, &other.shape, other.quantization)
    }

    /// The number of elements.
    pub fn element_count(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// The bytes that a session keeps its elements in. There, a string is a 32-bit number.
    pub(crate) fn stored_bytes(&self) -> usize {
        if self.element == TensorType::String { self.element_count() * size_of::<u32>() } else { self.byte_count() }
    }

    /// The size of its data, which for strings counts as 0.
    pub fn byte_count(&self) -> usize {
        self.element_count().saturating_mul(self.element.bits()).div_ceil(8)
    }
}

/// Type and shape, as in `uint8[1, 224, 224, 3]`. The alternate form adds the quantization.
impl fmt::Display for TensorInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{:?}", self.element, self.shape)?;
        match self.quantization.filter(|_| formatter.alternate()) {
            Some(Quantization { scale, zero_point }) => {
                write!(formatter, " with scale {scale} and zero point {zero_point}")
            }
            None => Ok(()),
        }
    }
}
