//! The options of builtin operators, with the values as the file gives them.

use crate::flatbuffer::Table;
use crate::{Error, Scalar, Vector};

/// One kind of options; read it with [`Operator::options`](crate::Operator::options).
pub trait Options<'a>: Sized {
    /// Its number in the schema's `BuiltinOptions` union.
    const TAG: u8;
    /// Whether that number is one of `BuiltinOptions2` instead.
    #[doc(hidden)]
    const IS_IN_SECOND_UNION: bool = false;
    #[doc(hidden)]
    fn read(fields: Fields<'a>) -> Result<Self, Error>;
}

#[doc(hidden)]
pub struct Fields<'a>(pub(crate) Table<'a>);

trait Field<'a>: Sized {
    fn read(table: &Table<'a>, slot: usize, default: Self) -> Result<Self, Error>;
}

impl<T: Scalar> Field<'_> for T {
    fn read(table: &Table<'_>, slot: usize, default: Self) -> Result<Self, Error> {
        table.scalar(slot, default)
    }
}

impl<'a, T: Scalar> Field<'a> for Vector<'a, T> {
    fn read(table: &Table<'a>, slot: usize, _: Self) -> Result<Self, Error> {
        table.vector(slot)
    }
}

impl<'a> Field<'a> for &'a [u8] {
    fn read(table: &Table<'a>, slot: usize, _: Self) -> Result<Self, Error> {
        Ok(table.span(slot, 1)?.bytes)
    }
}

macro_rules! or_default {
    () => {
        Default::default()
    };
    ($value:expr) => {
        $value
    };
}

/// Each entry is `tag Name { slot field: type = default }`, as in the schema.
macro_rules! options {
    (in second union: $is_second:literal; $($tag:literal $name:ident $(<$life:lifetime>)? { $($slot:literal $field:ident: $type:ty $(= $default:expr)?),* })*) => {$(
        #[doc = concat!("The schema's `", stringify!($name), "Options`.")]
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        pub struct $name $(<$life>)? {
            $(#[doc = concat!("Field ", $slot, ".")] pub $field: $type,)*
        }

        impl<'a> Options<'a> for $name $(<$life>)? {
            const TAG: u8 = $tag;
            const IS_IN_SECOND_UNION: bool = $is_second;

            fn read(Fields(table): Fields<'a>) -> Result<Self, Error> {
                Ok(Self { $($field: Field::read(&table, $slot, or_default!($($default)?))?,)* })
            }
        }
    )*};
}

options! {
    in second union: false;
    1 Conv2D {
        0 padding: u8, 1 stride_w: i32, 2 stride_h: i32, 3 activation: u8,
        4 dilation_w: i32 = 1, 5 dilation_h: i32 = 1, 6 bias_type: u8
    }
    2 DepthwiseConv2D {
        0 padding: u8, 1 stride_w: i32, 2 stride_h: i32, 4 activation: u8,
        5 dilation_w: i32 = 1, 6 dilation_h: i32 = 1
    }
    5 Pool2D { 0 padding: u8, 1 stride_w: i32, 2 stride_h: i32, 3 filter_w: i32, 4 filter_h: i32, 5 activation: u8 }
    6 Svdf { 0 rank: i32, 1 activation: u8, 2 asymmetric_inputs: bool }
    7 Rnn { 0 activation: u8, 1 asymmetric_inputs: bool }
    8 FullyConnected { 0 activation: u8, 1 weights_format: u8, 2 keep_num_dims: bool, 3 asymmetric_inputs: bool }
    9 Softmax { 0 beta: f32 }
    10 Concatenation { 0 axis: i32, 1 activation: u8 }
    11 Add { 0 activation: u8, 1 pot_scale_int16: bool = true }
    12 L2Norm { 0 activation: u8 }
    13 LocalResponseNormalization { 0 radius: i32, 1 bias: f32, 2 alpha: f32, 3 beta: f32 }
    14 Lstm { 0 activation: u8, 1 cell_clip: f32, 2 projection_clip: f32, 3 kernel_type: u8, 4 asymmetric_inputs: bool }
    15 ResizeBilinear { 2 align_corners: bool, 3 half_pixel_centers: bool }
    17 Reshape<'a> { 0 new_shape: Vector<'a, i32> }
    19 SpaceToDepth { 0 block_size: i32 }
    21 Mul { 0 activation: u8 }
    23 Gather { 0 axis: i32, 1 batch_dims: i32 }
    27 Reducer { 0 keep_dims: bool }
    28 Sub { 0 activation: u8, 1 pot_scale_int16: bool = true }
    29 Div { 0 activation: u8 }
    30 Squeeze<'a> { 0 axes: Vector<'a, i32> }
    31 SequenceRnn { 0 time_major: bool, 1 activation: u8, 2 asymmetric_inputs: bool }
    32 StridedSlice {
        0 begin_mask: u32, 1 end_mask: u32, 2 ellipsis_mask: u32, 3 new_axis_mask: u32, 4 shrink_axis_mask: u32,
        5 offset: bool
    }
    49 TransposeConv { 0 padding: u8, 1 stride_w: i32, 2 stride_h: i32, 3 activation: u8, 4 bias_type: u8 }
    58 FakeQuant { 0 min: f32, 1 max: f32, 2 bits: i32, 3 narrow_range: bool }
    59 Pack { 1 axis: i32 }
    61 OneHot { 0 axis: i32 }
    64 Unpack { 1 axis: i32 }
    69 BidirectionalSequenceLstm {
        0 activation: u8, 1 cell_clip: f32, 2 projection_clip: f32, 3 merge_outputs: bool, 4 time_major: bool = true,
        5 asymmetric_inputs: bool
    }
    70 BidirectionalSequenceRnn { 0 time_major: bool, 1 activation: u8, 2 merge_outputs: bool, 3 asymmetric_inputs: bool }
    71 UnidirectionalSequenceLstm {
        0 activation: u8, 1 cell_clip: f32, 2 projection_clip: f32, 3 time_major: bool, 4 asymmetric_inputs: bool,
        5 diagonal_recurrent: bool
    }
    74 ResizeNearestNeighbor { 0 align_corners: bool, 1 half_pixel_centers: bool }
    75 LeakyRelu { 0 alpha: f32 }
    77 MirrorPad { 0 mode: u8 }
    87 ReverseSequence { 0 sequence_axis: i32, 1 batch_axis: i32 }
    92 If { 0 then_subgraph: u32, 1 else_subgraph: u32 }
    93 While { 0 condition_subgraph: u32, 1 body_subgraph: u32 }
    94 DepthToSpace { 0 block_size: i32 }
    101 BatchMatMul { 0 adjoint_x: bool, 1 adjoint_y: bool, 2 asymmetric_inputs: bool }
    102 Cumsum { 0 exclusive: bool, 1 reverse: bool }
    103 CallOnce { 0 subgraph: u32 }
    106 Conv3D {
        0 padding: u8, 1 stride_d: i32, 2 stride_w: i32, 3 stride_h: i32, 4 activation: u8,
        5 dilation_d: i32 = 1, 6 dilation_w: i32 = 1, 7 dilation_h: i32 = 1
    }
    107 Hashtable { 0 table_id: u32 }
    111 VarHandle<'a> { 0 container: &'a [u8], 1 shared_name: &'a [u8] }
    114 Random { 0 seed: u64, 1 seed2: u64 }
    115 Bucketize<'a> { 0 boundaries: Vector<'a, f32> }
    116 Gelu { 0 approximate: bool }
}

options! {
    in second union: true;
    7 StablehloScatter<'a> {
        1 update_window_dims: Vector<'a, i64>, 2 inserted_window_dims: Vector<'a, i64>,
        3 scatter_dims_to_operand_dims: Vector<'a, i64>, 4 index_vector_dim: i64, 6 update_subgraph: u32
    }
    10 StablehloPad<'a> { 0 low: Vector<'a, i64>, 1 high: Vector<'a, i64>, 2 interior: Vector<'a, i64> }
    13 StablehloReduceWindow<'a> {
        0 window_dimensions: Vector<'a, i64>, 1 window_strides: Vector<'a, i64>, 2 base_dilations: Vector<'a, i64>,
        3 window_dilations: Vector<'a, i64>, 4 padding: Vector<'a, i64>, 5 body_subgraph: u32
    }
    16 StablehloGather<'a> {
        0 offset_dims: Vector<'a, i64>, 1 collapsed_slice_dims: Vector<'a, i64>, 2 start_index_map: Vector<'a, i64>,
        3 index_vector_dim: i64, 4 slice_sizes: Vector<'a, i64>
    }
    20 ReduceWindow { 0 function: i32 }
    21 StablehloComposite { 1 decomposition_subgraph: u32 }
    23 StablehloCase<'a> { 0 branch_subgraphs: Vector<'a, u32> }
}
