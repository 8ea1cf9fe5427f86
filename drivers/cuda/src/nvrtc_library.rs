//! Finds each NVRTC that is installed, and calls it through its own handle.
//!
//! cudarc asks the loader for NVRTC by name, which gives a toolkit's copy in place of the one that was chosen.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use edgerun_session::DeviceError;
use edgerun_session::driver::library::{Library, check_loading_works};

const NVRTC: Library = Library {
    name: "NVRTC",
    variable: "EDGERUN_NVRTC",
    in_packages: &["nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"],
    install: "Run `pip install nvidia-cuda-nvrtc`, or nvidia-cuda-nvrtc-cu12 for a CUDA 12 driver",
};
/// What a toolkit calls it, on the loader's path.
const TOOLKIT_NAMES: [&str; 2] =
    if cfg!(windows) { ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"] } else { ["libnvrtc.so.13", "libnvrtc.so.12"] };

type Program = *mut c_void;
/// 0 is success.
type Status = c_int;
type Texts = *const *const c_char;

/// The two functions that give one result of a compilation.
#[derive(Clone, Copy, Debug)]
struct Product {
    size: unsafe extern "C" fn(Program, *mut usize) -> Status,
    get: unsafe extern "C" fn(Program, *mut u8) -> Status,
}

/// One NVRTC, which stays loaded for good. The prototypes are those of nvrtc.h.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NvrtcLibrary {
    pub(crate) version: [i32; 2],
    count_architectures: unsafe extern "C" fn(*mut c_int) -> Status,
    list_architectures: unsafe extern "C" fn(*mut c_int) -> Status,
    create: unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> Status,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> Status,
    destroy: unsafe extern "C" fn(*mut Program) -> Status,
    ptx: Product,
    cubin: Product,
    log: Product,
}

impl NvrtcLibrary {
    /// The one that EDGERUN_NVRTC names, or else all that load, the newest first. There is at least one.
    pub(crate) fn installed() -> Result<Vec<Self>, DeviceError> {
        check_loading_works(NVRTC.name)?;
        let open = |path: &Path| Self::open(path).map_err(|cause| NVRTC.unusable(path, &cause));
        let first = NVRTC.find().and_then(|path| open(&path));
        if std::env::var_os(NVRTC.variable).is_some_and(|named| !named.is_empty()) {
            return Ok(vec![first?]);
        }
        let paths = NVRTC.in_all_packages().into_iter().chain(TOOLKIT_NAMES.map(Into::into));
        let mut all = Vec::from_iter(paths.filter_map(|path| Self::open(&path).ok()));
        all.sort_by_key(|library| std::cmp::Reverse(library.version));
        if all.is_empty() { first.map(|library| vec![library]) } else { Ok(all) }
    }

    fn open(path: &Path) -> Result<Self, libloading::Error> {
        // NVRTC asks the loader for its built-ins by name, which then answers with what is loaded.
        let beside = path.parent().into_iter().flat_map(Path::read_dir).flatten().flatten();
        let builtins = beside.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"libnvrtc-builtins.so"));
        // SAFETY: whoever installs or names the library vouches for its code. Each symbol gets its type from nvrtc.h,
        // and stays valid since the library is never unloaded. `nvrtcVersion` writes two integers.
        unsafe {
            for entry in builtins {
                std::mem::forget(libloading::Library::new(entry.path())?);
            }
            let library = std::mem::ManuallyDrop::new(libloading::Library::new(path)?);
            let product = |size: &[u8], get: &[u8]| -> Result<_, libloading::Error> {
                Ok(Product { size: *library.get(size)?, get: *library.get(get)? })
            };
            let [mut major, mut minor] = [0; 2];
            library.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status>(b"nvrtcVersion")?(
                &mut major, &mut minor,
            );
            Ok(Self {
                version: [major, minor],
                count_architectures: *library.get(b"nvrtcGetNumSupportedArchs")?,
                list_architectures: *library.get(b"nvrtcGetSupportedArchs")?,
                create: *library.get(b"nvrtcCreateProgram")?,
                compile: *library.get(b"nvrtcCompileProgram")?,
                destroy: *library.get(b"nvrtcDestroyProgram")?,
                ptx: product(b"nvrtcGetPTXSize", b"nvrtcGetPTX")?,
                cubin: product(b"nvrtcGetCUBINSize", b"nvrtcGetCUBIN")?,
                log: product(b"nvrtcGetProgramLogSize", b"nvrtcGetProgramLog")?,
            })
        }
    }

    /// Whether it compiles for a GPU of this compute capability, such as 90.
    pub(crate) fn knows(&self, capability: i32) -> bool {
        let mut count = 0;
        // SAFETY: the first writes one integer, and the second that many.
        unsafe {
            (self.count_architectures)(&mut count);
            let mut known = vec![0; count.max(0) as usize];
            (self.list_architectures)(known.as_mut_ptr()) == 0 && known.contains(&capability)
        }
    }

    /// PTX or a cubin, or else the compiler's log.
    pub(crate) fn compile(&self, source: &CStr, options: &[CString], wants_ptx: bool) -> Result<Vec<u8>, String> {
        let options = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
        let mut program = null_mut();
        let text = |bytes: Vec<u8>| Vec::from_iter(bytes.into_iter().take_while(|&byte| byte != 0));
        // SAFETY: the texts outlive the calls, the program is live until the last one, and each buffer has the size
        // that NVRTC asks for.
        unsafe {
            match (self.create)(&mut program, source.as_ptr(), c"kernels.cu".as_ptr(), 0, null(), null()) {
                0 => {}
                status => return Err(format!("its error is {status}")),
            }
            let fetch = |Product { size, get }| {
                let mut length = 0;
                size(program, &mut length);
                let mut bytes = vec![0; length];
                (length > 0 && get(program, bytes.as_mut_ptr()) == 0).then_some(bytes)
            };
            let code = match (self.compile)(program, options.len() as c_int, options.as_ptr()) {
                0 if wants_ptx => fetch(self.ptx).map(text),
                0 => fetch(self.cubin),
                _ => None,
            };
            let outcome =
                code.ok_or_else(|| String::from_utf8_lossy(&text(fetch(self.log).unwrap_or_default())).into());
            (self.destroy)(&mut program);
            outcome
        }
    }
}
