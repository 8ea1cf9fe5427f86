use edgerun_model::TensorType;

/// A Rust type that a tensor's elements can be read and written as.
pub trait Element: bytemuck::Pod {
    /// The tensor type that it stands for.
    const TYPE: TensorType;
}

macro_rules! elements {
    ($($type:ty: $variant:ident),*) => {$(
        impl Element for $type {
            const TYPE: TensorType = TensorType::$variant;
        }
    )*};
}
elements!(u8: Uint8, i8: Int8, i16: Int16, u16: Uint16, i32: Int32, u32: Uint32, i64: Int64, f32: Float32);
