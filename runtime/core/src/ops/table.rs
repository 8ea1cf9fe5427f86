//! The one list of what is implemented.

use edgerun_model::TensorType::{Complex64, Float16, Float32, Int8, Int16, Int32, Int64, Uint8};
use edgerun_model::{Builtin, OpCode};

use super::activation::RELU;
use super::binary::{Add, Div, FloorDiv, Mul, SquaredDifference, Sub};
use super::convert::cast;
use super::product::{BatchMatMul, Conv, Depthwise, FullyConnected};
use super::unary::{HardSwish, Log, Logistic, Relu, Rsqrt, Sqrt, Tanh};
use super::{binary, convert, detection, fft, lstm, movement, pool, product, reduce, resize, softmax, state, unary};
use crate::Operator;
use crate::Types::{Any, Converts, Of, Weighted};

macro_rules! code {
    ($builtin:ident) => {
        OpCode::Builtin(Builtin::$builtin)
    };
    ($custom:literal) => {
        OpCode::Custom($custom)
    };
}

macro_rules! rows {
    ($($code:tt, $types:expr => $implementation:expr;)*) => {
        &[$(Operator { code: code!($code), types: $types, implementation: $implementation },)*]
    };
}

pub(crate) const TABLE: &[Operator] = rows! {
    ADD, Of(Float32) => binary::plain::<Add, f32>();
    ADD, Of(Int32) => binary::plain::<Add, i32>();
    ADD, Of(Int64) => binary::plain::<Add, i64>();
    ADD, Of(Int8) => binary::sum_bytes::<Add, i8>();
    ADD, Of(Uint8) => binary::sum_bytes::<Add, u8>();
    ADD, Of(Int16) => binary::sum_int16::<Add>();
    ARG_MAX, Of(Float32) => reduce::arg_max::<f32>();
    ARG_MAX, Of(Int32) => reduce::arg_max::<i32>();
    ARG_MAX, Of(Int8) => reduce::arg_max_bytes::<i8>();
    ARG_MAX, Of(Uint8) => reduce::arg_max_bytes::<u8>();
    ASSIGN_VARIABLE, Any => state::ASSIGN_VARIABLE;
    AVERAGE_POOL_2D, Of(Float32) => pool::float::<true>();
    AVERAGE_POOL_2D, Of(Int8) => pool::quantized::<true, i8>();
    AVERAGE_POOL_2D, Of(Uint8) => pool::quantized::<true, u8>();
    AVERAGE_POOL_2D, Of(Int16) => pool::quantized::<true, i16>();
    BATCH_MATMUL, Weighted(Float32, Float32) => product::float::<BatchMatMul>();
    BATCH_MATMUL, Weighted(Int8, Int8) => BatchMatMul::INT8;
    BATCH_MATMUL, Weighted(Int16, Int16) => product::int16::<BatchMatMul, i16>();
    CALL_ONCE, Any => state::CALL_ONCE;
    CAST, Converts(Uint8, Float32) => cast!(u8 => f32);
    CAST, Converts(Int32, Float32) => cast!(i32 => f32);
    COMPLEX_ABS, Of(Complex64) => fft::COMPLEX_ABS;
    CONCATENATION, Any => movement::CONCATENATION;
    CONV_2D, Weighted(Float32, Float32) => product::float::<Conv>();
    CONV_2D, Weighted(Float32, Int8) => product::dynamic::<Conv>();
    CONV_2D, Weighted(Int8, Int8) => Conv::bytes::<i8>();
    CONV_2D, Weighted(Uint8, Uint8) => Conv::bytes::<u8>();
    CONV_2D, Weighted(Int16, Int8) => product::int16::<Conv, i8>();
    DEPTHWISE_CONV_2D, Weighted(Float32, Float32) => product::float::<Depthwise>();
    DEPTHWISE_CONV_2D, Weighted(Float32, Int8) => product::dynamic::<Depthwise>();
    DEPTHWISE_CONV_2D, Weighted(Int8, Int8) => Depthwise::bytes::<i8>();
    DEPTHWISE_CONV_2D, Weighted(Uint8, Uint8) => Depthwise::bytes::<u8>();
    DEPTHWISE_CONV_2D, Weighted(Int16, Int8) => product::int16::<Depthwise, i8>();
    DEQUANTIZE, Of(Float16) => convert::WIDEN_HALF;
    DEQUANTIZE, Of(Int8) => convert::dequantize::<i8>();
    DEQUANTIZE, Of(Uint8) => convert::dequantize::<u8>();
    DEQUANTIZE, Of(Int16) => convert::dequantize::<i16>();
    DIV, Of(Float32) => binary::plain::<Div, f32>();
    EXPAND_DIMS, Any => movement::EXPAND_DIMS;
    FLOOR_DIV, Of(Int32) => binary::plain::<FloorDiv, i32>();
    FULLY_CONNECTED, Weighted(Float32, Float32) => FullyConnected::FLOAT;
    FULLY_CONNECTED, Weighted(Float32, Int8) => product::dynamic::<FullyConnected>();
    FULLY_CONNECTED, Weighted(Int8, Int8) => FullyConnected::bytes::<i8>();
    FULLY_CONNECTED, Weighted(Uint8, Uint8) => FullyConnected::bytes::<u8>();
    FULLY_CONNECTED, Weighted(Int16, Int8) => product::int16::<FullyConnected, i8>();
    GATHER, Any => movement::GATHER;
    GATHER_ND, Any => movement::GATHER_ND;
    HARD_SWISH, Of(Float32) => unary::float::<HardSwish>();
    HARD_SWISH, Of(Int8) => unary::hard_swish::<i8>();
    HARD_SWISH, Of(Uint8) => unary::hard_swish::<u8>();
    LOG, Of(Float32) => unary::float::<Log>();
    LOGISTIC, Of(Float32) => unary::float::<Logistic>();
    LOGISTIC, Of(Int8) => unary::tabulated::<Logistic, i8>();
    LOGISTIC, Of(Uint8) => unary::tabulated::<Logistic, u8>();
    LOGISTIC, Of(Int16) => unary::LOGISTIC_INT16;
    MAX_POOL_2D, Of(Float32) => pool::float::<false>();
    MAX_POOL_2D, Of(Int8) => pool::quantized::<false, i8>();
    MAX_POOL_2D, Of(Uint8) => pool::quantized::<false, u8>();
    MAX_POOL_2D, Of(Int16) => pool::quantized::<false, i16>();
    MEAN, Of(Float32) => reduce::MEAN_FLOAT;
    MEAN, Of(Int8) => reduce::mean::<i8>();
    MEAN, Of(Uint8) => reduce::mean::<u8>();
    MEAN, Of(Int16) => reduce::mean::<i16>();
    MUL, Of(Float32) => binary::plain::<Mul, f32>();
    MUL, Of(Int32) => binary::plain::<Mul, i32>();
    MUL, Of(Int64) => binary::plain::<Mul, i64>();
    MUL, Of(Int8) => binary::mul_bytes::<i8>();
    MUL, Of(Uint8) => binary::mul_bytes::<u8>();
    MUL, Of(Int16) => binary::MUL_INT16;
    PACK, Any => movement::PACK;
    PAD, Any => movement::PAD;
    PADV2, Any => movement::PAD;
    QUANTIZE, Converts(Float32, Int8) => convert::quantize::<i8>();
    QUANTIZE, Converts(Float32, Uint8) => convert::quantize::<u8>();
    QUANTIZE, Converts(Float32, Int16) => convert::quantize::<i16>();
    QUANTIZE, Converts(Int8, Int8) => unary::requantize::<i8, i8, 0>();
    QUANTIZE, Converts(Int8, Uint8) => unary::requantize::<i8, u8, 0>();
    QUANTIZE, Converts(Int8, Int16) => unary::requantize::<i8, i16, 0>();
    QUANTIZE, Converts(Uint8, Int8) => unary::requantize::<u8, i8, 0>();
    QUANTIZE, Converts(Uint8, Uint8) => unary::requantize::<u8, u8, 0>();
    QUANTIZE, Converts(Int16, Int8) => unary::requantize::<i16, i8, 0>();
    QUANTIZE, Converts(Int16, Int16) => unary::requantize::<i16, i16, 0>();
    READ_VARIABLE, Any => state::READ_VARIABLE;
    RELU, Of(Float32) => unary::float::<Relu>();
    RELU, Of(Int8) => unary::requantize::<i8, i8, RELU>();
    RELU, Of(Uint8) => unary::requantize::<u8, u8, RELU>();
    RELU, Of(Int16) => unary::requantize::<i16, i16, RELU>();
    RESHAPE, Any => movement::RESHAPE;
    RESIZE_BILINEAR, Of(Float32) => resize::BILINEAR_FLOAT;
    RESIZE_BILINEAR, Of(Int8) => resize::BILINEAR_INT8;
    RESIZE_BILINEAR, Of(Uint8) => resize::BILINEAR_UINT8;
    RESIZE_BILINEAR, Of(Int16) => resize::BILINEAR_INT16;
    RESIZE_NEAREST_NEIGHBOR, Any => resize::NEAREST;
    RFFT2D, Of(Float32) => fft::RFFT2D;
    RSQRT, Of(Float32) => unary::float::<Rsqrt>();
    SELECT_V2, Any => movement::SELECT;
    SLICE, Any => movement::SLICE;
    SOFTMAX, Of(Float32) => softmax::FLOAT;
    SOFTMAX, Converts(Int8, Int8) => softmax::bytes::<i8, i8>();
    SOFTMAX, Converts(Uint8, Uint8) => softmax::bytes::<u8, u8>();
    SOFTMAX, Converts(Int8, Int16) => softmax::bytes::<i8, i16>();
    SOFTMAX, Converts(Uint8, Int16) => softmax::bytes::<u8, i16>();
    SOFTMAX, Of(Int16) => softmax::INT16;
    SPLIT, Any => movement::SPLIT;
    SPLIT_V, Any => movement::SPLIT_V;
    SQRT, Of(Float32) => unary::float::<Sqrt>();
    SQUARED_DIFFERENCE, Of(Float32) => binary::plain::<SquaredDifference, f32>();
    SQUEEZE, Any => movement::SQUEEZE;
    STRIDED_SLICE, Any => movement::STRIDED_SLICE;
    SUB, Of(Float32) => binary::plain::<Sub, f32>();
    SUB, Of(Int32) => binary::plain::<Sub, i32>();
    SUB, Of(Int64) => binary::plain::<Sub, i64>();
    SUB, Of(Int8) => binary::sum_bytes::<Sub, i8>();
    SUB, Of(Uint8) => binary::sum_bytes::<Sub, u8>();
    SUB, Of(Int16) => binary::sum_int16::<Sub>();
    TANH, Of(Float32) => unary::float::<Tanh>();
    TANH, Of(Int8) => unary::tabulated::<Tanh, i8>();
    TANH, Of(Uint8) => unary::tabulated::<Tanh, u8>();
    TANH, Of(Int16) => unary::TANH_INT16;
    "TFLite_Detection_PostProcess", Of(Float32) => detection::post_process::<f32>();
    "TFLite_Detection_PostProcess", Of(Uint8) => detection::post_process::<u8>();
    TRANSPOSE, Any => movement::TRANSPOSE;
    UNIDIRECTIONAL_SEQUENCE_LSTM, Of(Int8) => lstm::INT8;
    UNPACK, Any => movement::UNPACK;
    VAR_HANDLE, Any => state::VAR_HANDLE;
};
