//! `TfLiteTensor`.

use std::cell::UnsafeCell;
use std::ffi::{CString, c_char, c_int};
use std::sync::{Arc, Mutex};

use edgerun::TensorType;

use crate::boundary::{Fault, Reporter, Status, c_string, status, value};
use crate::graph::at;
use crate::handles::{Handle, NULL, Registry, lock};

static TENSORS: Registry<Arc<Tensor>> = Registry::new("tensor");

/// The types in the order of `TfLiteType`, from 1, with their names there.
const TYPES: [(TensorType, &std::ffi::CStr); 19] = [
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
];

/// `TfLiteQuantizationParams`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Parameters {
    scale: f32,
    zero_point: i32,
}

/// The start of TensorFlow Lite's own struct, which many programs read in place of calling the functions. Pointers are kept as addresses.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Fields {
    element: c_int,
    data: usize,
    dims: usize,
    parameters: Parameters,
    allocation_type: c_int,
    bytes: usize,
    allocation: usize,
    name: usize,
    /// The fields of delegates, sparsity and per-channel quantization read as absent.
    rest: [usize; 16],
}

/// What the fields point at.
#[derive(Default)]
struct Storage {
    /// A `TfLiteIntArray`: the rank, and then the sizes.
    dims: Vec<c_int>,
    /// In wide words, for their alignment. None until the tensor is allocated.
    data: Option<Vec<u128>>,
    length: usize,
}

pub struct Tensor {
    /// C reads them at any time. They are written, and read here, only under the lock of `storage`.
    fields: UnsafeCell<Fields>,
    storage: Mutex<Storage>,
    element: TensorType,
    name: CString,
    reporter: Reporter,
}

// SAFETY: the lock of `storage` guards `fields`.
unsafe impl Sync for Tensor {}

impl Tensor {
    pub fn new(declared: &edgerun_model::Tensor, reporter: Reporter) -> Result<Arc<Self>, Fault> {
        let (name, edgerun_model::Quantization { scales, zero_points, .. }) =
            (c_string(declared.name()), declared.quantization);
        let whole = scales.get(0).filter(|_| scales.len() == 1);
        let fields = Fields {
            element: TYPES
                .iter()
                .position(|(element, _)| *element == declared.element)
                .map_or(0, |position| position as c_int + 1),
            parameters: whole
                .map(|scale| Parameters { scale, zero_point: zero_points.get(0).unwrap_or(0) as i32 })
                .unwrap_or_default(),
            name: name.as_ptr().expose_provenance(),
            ..Fields::default()
        };
        let tensor = Arc::new(Self {
            fields: fields.into(),
            storage: Mutex::default(),
            element: declared.element,
            name,
            reporter,
        });
        let (shape, constant) = (Vec::from_iter(declared.shape.iter().map(|size| size.max(0))), declared.data.bytes);
        tensor.reshape(&shape, false)?;
        if !constant.is_empty() && tensor.fields().bytes == constant.len() {
            tensor.reshape(&shape, true)?;
            tensor.copy_from(constant)?;
        }
        TENSORS.add_at(tensor.handle(), Arc::clone(&tensor));
        Ok(tensor)
    }

    pub fn handle(&self) -> Handle {
        self.fields.get().cast()
    }

    /// Makes its handle stale.
    pub fn retire(&self) {
        TENSORS.delete(self.handle());
    }

    pub fn shape(&self) -> Vec<c_int> {
        lock(&self.storage).dims[1..].to_vec()
    }

    fn fields(&self) -> Fields {
        let _guard = lock(&self.storage);
        // SAFETY: the lock is held.
        unsafe { *self.fields.get() }
    }

    /// Data that keeps its length also keeps its address and its content.
    pub fn reshape(&self, sizes: &[c_int], is_allocated: bool) -> Result<(), Fault> {
        let bits = sizes.iter().try_fold(self.element.bits(), |bits, &size| bits.checked_mul(size as usize));
        let length = bits.ok_or_else(|| format!("tensor {:?} is too large", self.name))?.div_ceil(8);
        let storage = &mut *lock(&self.storage);
        let dims = [&[sizes.len() as c_int], sizes].concat();
        if storage.dims != dims {
            *storage = Storage { dims, data: None, length };
        }
        if is_allocated && storage.data.is_none() {
            storage.data = Some(vec![0; length.div_ceil(size_of::<u128>())]);
        }
        // SAFETY: the lock is held.
        let fields = unsafe { &mut *self.fields.get() };
        fields.data = storage.data.as_mut().map_or(0, |data| data.as_mut_ptr().expose_provenance());
        (fields.dims, fields.bytes) = (storage.dims.as_ptr().expose_provenance(), length);
        Ok(())
    }

    fn with_bytes(&self, given: usize, work: impl FnOnce(&mut [u8])) -> Result<(), Fault> {
        let Storage { data, length, .. } = &mut *lock(&self.storage);
        match data {
            None => Err(format!(
                "tensor {:?} has no data: it is not allocated, or is neither an input nor an output",
                self.name
            )
            .into()),
            Some(_) if given != *length => {
                Err(format!("tensor {:?} has {length} bytes, and the buffer {given}", self.name).into())
            }
            Some(words) => {
                work(&mut bytemuck::cast_slice_mut(words)[..given]);
                Ok(())
            }
        }
    }

    pub fn copy_from(&self, source: &[u8]) -> Result<(), Fault> {
        self.with_bytes(source.len(), |bytes| bytes.copy_from_slice(source))
    }

    pub fn copy_to(&self, destination: &mut [u8]) -> Result<(), Fault> {
        self.with_bytes(destination.len(), |bytes| destination.copy_from_slice(bytes))
    }
}

fn field<T>(tensor: Handle, otherwise: T, pick: impl FnOnce(Fields) -> T) -> T {
    value(otherwise, || Ok(pick(TENSORS.get(tensor)?.fields())))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorType(tensor: Handle) -> c_int {
    field(tensor, 0, |fields| fields.element)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorByteSize(tensor: Handle) -> usize {
    field(tensor, 0, |fields| fields.bytes)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorData(tensor: Handle) -> Handle {
    field(tensor, NULL, |fields| std::ptr::with_exposed_provenance_mut(fields.data))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorName(tensor: Handle) -> *const c_char {
    field(tensor, std::ptr::null(), |fields| std::ptr::with_exposed_provenance(fields.name))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorQuantizationParams(tensor: Handle) -> Parameters {
    field(tensor, Parameters::default(), |fields| fields.parameters)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorNumDims(tensor: Handle) -> i32 {
    value(-1, || Ok(TENSORS.get(tensor)?.shape().len() as i32))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorDim(tensor: Handle, axis: i32) -> i32 {
    value(-1, || at(&TENSORS.get(tensor)?.shape(), axis).copied())
}

/// `copy` gets the tensor's data, which the caller's buffer may be, and is only called if that is there and has the right length.
fn transfer(tensor: Handle, buffer: *const u8, length: usize, copy: impl FnOnce(*mut u8)) -> Status {
    status(|| {
        let tensor = TENSORS.get(tensor)?;
        let checked = if buffer.is_null() && length > 0 {
            Err("the buffer is null".into())
        } else {
            tensor.with_bytes(length, |bytes| copy(bytes.as_mut_ptr()))
        };
        checked.map_err(|fault| fault.to(tensor.reporter))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteTensorCopyFromBuffer(tensor: Handle, buffer: *const u8, length: usize) -> Status {
    // SAFETY: the tensor has `length` bytes, and the header asks for as many.
    transfer(tensor, buffer, length, |data| unsafe { data.copy_from(buffer, length) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteTensorCopyToBuffer(tensor: Handle, buffer: *mut u8, length: usize) -> Status {
    // SAFETY: the tensor has `length` bytes, and the header asks for room for as many.
    transfer(tensor, buffer, length, |data| unsafe { data.copy_to(buffer, length) })
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTypeGetName(element: c_int) -> *const c_char {
    at(&TYPES, element.wrapping_sub(1))
        .map_or(if element == 0 { c"NOTYPE" } else { c"Unknown type" }, |(_, name)| name)
        .as_ptr()
}
