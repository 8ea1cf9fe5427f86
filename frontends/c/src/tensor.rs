//! `TfLiteTensor`.

use std::cell::UnsafeCell;
use std::ffi::{CString, c_char, c_int};
use std::sync::{Arc, Weak};

use edgerun::TensorType;

use crate::boundary::{Fault, Status, c_string, status, value};
use crate::fork::Brief;
use crate::graph::{Graph, at};
use crate::handles::{Handle, NULL, Registry};
use crate::layout::{self, Affine, Array, Fields, Parameters, Quantization, TYPES};

static TENSORS: Registry<Entry> = Registry::new("tensor");

struct Entry {
    tensor: Arc<Tensor>,
    /// It owns the data of its inputs and outputs.
    graph: Weak<Graph>,
}

/// The fields that C reads, and what they point at.
pub struct Tensor {
    /// C reads them at any time. They are written, and read here, only in a section of `dims`.
    fields: UnsafeCell<Fields>,
    dims: Brief<Array>,
    element: TensorType,
    name: CString,
    _dims_signature: Array,
    _affine: Option<Box<Affine>>,
    /// A constant's copy, in wide words for their alignment.
    _constant: Vec<u128>,
}

// SAFETY: the lock of `dims` guards `fields`.
unsafe impl Sync for Tensor {}

/// None if a `usize` cannot count them.
fn byte_count(element: TensorType, sizes: &[c_int]) -> Option<usize> {
    let bits = sizes.iter().try_fold(element.bits(), |bits, &size| bits.checked_mul(size.max(0) as usize));
    bits.map(|bits| bits.div_ceil(8))
}

impl Tensor {
    pub fn new(declared: &edgerun_model::Tensor) -> Result<Arc<Self>, Fault> {
        let name = c_string(declared.name());
        let dims = Array::new(declared.shape.iter().map(|size| size.max(0)));
        let dims_signature = Array::new(declared.shape_signature().iter());
        let affine = Affine::new(&declared.quantization).map(Box::new);
        let length =
            byte_count(declared.element, dims.values()).ok_or_else(|| format!("tensor {name:?} is too large"))?;
        let mut fields = Fields {
            element: layout::type_code(declared.element),
            dims: dims.address(),
            parameters: affine.as_deref().and_then(Affine::for_whole_tensor).unwrap_or_default(),
            allocation_type: if declared.is_variable { layout::PERSISTENT } else { layout::IN_ARENA },
            bytes: length,
            name: name.as_ptr().expose_provenance(),
            buffer_handle: layout::NO_BUFFER,
            is_variable: declared.is_variable,
            dims_signature: dims_signature.address(),
            ..Fields::default()
        };
        if let Some(affine) = affine.as_deref() {
            let parameters = std::ptr::from_ref(affine).expose_provenance();
            fields.quantization = Quantization { kind: layout::AFFINE, parameters };
        }
        let mut constant = Vec::new();
        if length > 0 && declared.data.bytes.len() == length {
            constant.resize(length.div_ceil(size_of::<u128>()), 0);
            bytemuck::cast_slice_mut(&mut constant)[..length].copy_from_slice(declared.data.bytes);
            fields.data = constant.as_mut_ptr().expose_provenance();
            fields.allocation_type = layout::CONSTANT;
        }
        Ok(Arc::new(Self {
            fields: fields.into(),
            dims: Brief::new(dims),
            element: declared.element,
            name,
            _dims_signature: dims_signature,
            _affine: affine,
            _constant: constant,
        }))
    }

    pub fn element(&self) -> TensorType {
        self.element
    }

    pub fn handle(&self) -> Handle {
        self.fields.get().cast()
    }

    /// Makes its handle known.
    pub fn register(self: &Arc<Self>, graph: Weak<Graph>) {
        TENSORS.add_at(self.handle(), Entry { tensor: Arc::clone(self), graph });
    }

    /// Makes its handle stale.
    pub fn retire(&self) {
        TENSORS.delete(self.handle());
    }

    pub fn check_size(&self, sizes: &[c_int]) -> Result<(), Fault> {
        byte_count(self.element, sizes).map(drop).ok_or_else(|| format!("tensor {:?} is too large", self.name).into())
    }

    fn fields(&self) -> Fields {
        // SAFETY: the lock is held.
        self.dims.with(|_| unsafe { *self.fields.get() })
    }

    /// Shows C the present `shape` and `data` of an input or an output. Fields that are the same are not written.
    pub fn show(&self, shape: &[usize], data: Option<*mut u8>) {
        let sizes = shape.iter().map(|&size| size as c_int);
        let data = data.map_or(0, <*mut u8>::expose_provenance);
        self.dims.with(|dims| {
            // SAFETY: the lock is held.
            let fields = unsafe { &mut *self.fields.get() };
            if !sizes.clone().eq(dims.values().iter().copied()) {
                *dims = Array::new(sizes);
                fields.dims = dims.address();
                fields.bytes = byte_count(self.element, dims.values()).expect("a shape is checked before it is given");
            }
            if fields.data != data {
                fields.data = data;
            }
        });
    }

    /// Its data, if that has this `length`.
    fn data(&self, length: usize) -> Result<*mut u8, Fault> {
        let Fields { data, bytes, .. } = self.fields();
        let name = &self.name;
        if data == 0 {
            Err(format!("tensor {name:?} has no data: it is not allocated, or is neither an input nor an output")
                .into())
        } else if bytes != length {
            Err(format!("tensor {name:?} has {bytes} bytes, and the buffer {length}").into())
        } else {
            Ok(std::ptr::with_exposed_provenance_mut(data))
        }
    }
}

fn field<T>(tensor: Handle, otherwise: T, pick: impl FnOnce(Fields) -> T) -> T {
    value(otherwise, || Ok(pick(TENSORS.get(tensor)?.tensor.fields())))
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
    value(-1, || Ok(TENSORS.get(tensor)?.tensor.dims.with(|dims| dims.values().len() as i32)))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorDim(tensor: Handle, axis: i32) -> i32 {
    value(-1, || TENSORS.get(tensor)?.tensor.dims.with(|dims| at(dims.values(), axis).copied()))
}

/// `copy` gets the tensor's data, which the caller's buffer may be, and is only called if that is there and has the right length.
fn transfer(tensor: Handle, buffer: *const u8, length: usize, copy: impl FnOnce(*mut u8)) -> Status {
    status(|| {
        let entry = TENSORS.get(tensor)?;
        let graph = entry.graph.upgrade().ok_or("the tensor's interpreter has been deleted")?;
        graph.reporting(|graph| {
            if buffer.is_null() && length > 0 {
                return Err("the buffer is null".into());
            }
            graph.exclusively(|_| entry.tensor.data(length).map(copy))
        })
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
