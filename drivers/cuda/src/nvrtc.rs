//! Compiles the kernels, and keeps the result on disk.

use std::ffi::CString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use cudarc::nvrtc::{result, sys};
use edgerun_session::driver::library::Library;
use edgerun_session::{DeviceError, Trouble};
use sha2::{Digest, Sha256};

pub(crate) const SOURCE: &str = include_str!("kernels.cu");

const NVRTC: Library = Library {
    name: "NVRTC",
    variable: "EDGERUN_NVRTC",
    in_packages: &["nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"],
    install: "Run `pip install nvidia-cuda-nvrtc`, or nvidia-cuda-nvrtc-cu12 for a CUDA 12 driver",
};

/// Proof that NVRTC is loaded. cudarc panics without it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Nvrtc {
    pub(crate) version: [i32; 2],
}

impl Nvrtc {
    pub(crate) fn load() -> Result<Self, DeviceError> {
        let found = NVRTC.find();
        if let Ok(path) = &found {
            // cudarc asks the loader by name, which then answers with what is loaded. So does NVRTC for its built-ins.
            let beside = path.parent().into_iter().flat_map(Path::read_dir).flatten().flatten();
            let builtins =
                beside.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"libnvrtc-builtins.so"));
            for path in builtins.map(|entry| entry.path()).chain([path.clone()]) {
                // SAFETY: whoever installs or names the library vouches for its code.
                std::mem::forget(
                    unsafe { libloading::Library::new(&path) }.map_err(|cause| NVRTC.unusable(&path, &cause))?,
                );
            }
        }
        let is_named = env::var_os(NVRTC.variable).is_some_and(|named| !named.is_empty());
        // SAFETY: it only loads a library, which the system vouches for.
        if found.is_err() && is_named || !unsafe { sys::is_culib_present() } {
            return Err(found.map_or_else(
                |missing| missing,
                |path| NVRTC.unusable(&path, &std::io::Error::other("it is another library")),
            ));
        }
        let [mut major, mut minor] = [0; 2];
        // SAFETY: the library is there, and it writes two integers.
        unsafe { sys::nvrtcVersion(&mut major, &mut minor) };
        Ok(Self { version: [major, minor] })
    }

    /// The kernels for `architecture`: a cubin for `sm_80`, and PTX for `compute_80`.
    pub(crate) fn compile(self, architecture: &str) -> Result<Vec<u8>, DeviceError> {
        let failed = |why: String| {
            let reason = format!(
                "NVRTC {}.{} cannot compile for {architecture}: {}",
                self.version[0],
                self.version[1],
                why.trim()
            );
            DeviceError::new(
                Trouble::Failed,
                &reason,
                "Install an NVRTC that knows this GPU: 13 for Turing and later, 12 for Pascal and Volta.",
            )
        };
        let source = CString::new(SOURCE).expect("the source has no NUL");
        let program =
            result::create_program(&source, Some(c"kernels.cu")).map_err(|error| failed(format!("{:?}", error.0)))?;
        let options = [format!("--gpu-architecture={architecture}"), "--fmad=false".into(), "--std=c++17".into()];
        // SAFETY: the program is live until the last call, and each buffer has the size that NVRTC asks for.
        unsafe {
            let code = result::compile_program(program, &options).and_then(|()| {
                if architecture.starts_with("compute") {
                    return Ok(result::get_ptx(program)?
                        .into_iter()
                        .map(bytemuck::cast)
                        .take_while(|&byte| byte != 0)
                        .collect());
                }
                let mut length = 0;
                sys::nvrtcGetCUBINSize(program, &mut length).result()?;
                let mut cubin = vec![0u8; length];
                sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result().and(Ok(cubin))
            });
            let log = result::get_program_log(program).unwrap_or_default();
            let _ = result::destroy_program(program);
            code.map_err(|_| failed(String::from_utf8_lossy(bytemuck::cast_slice(&log)).replace('\0', "")))
        }
    }

    /// The same, through a cache in `folder`. A file there ends in the hash of the rest, since the driver trusts a cubin.
    pub(crate) fn compile_once(self, architecture: &str, folder: Option<&Path>) -> Result<Vec<u8>, DeviceError> {
        let Some(folder) = folder else { return self.compile(architecture) };
        let path =
            folder.join(format!("{architecture}-{:.16x}.cubin", Sha256::digest(format!("{:?}{SOURCE}", self.version))));
        if let Ok(stored) = fs::read(&path)
            && let Some((code, hash)) = stored.split_last_chunk::<32>()
            && Sha256::digest(code)[..] == hash[..]
        {
            return Ok(code.to_vec());
        }
        let code = self.compile(architecture)?;
        let keep = || -> std::io::Result<()> {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&[&code[..], &Sha256::digest(&code)].concat())?;
            Ok(file.persist(&path).map(drop)?)
        };
        if let Err(cause) = keep() {
            tracing::debug!("the CUDA kernels are not cached in {folder:?}: {cause}");
        }
        Ok(code)
    }
}

pub(crate) fn cache_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("edgerun/cuda"))
}

#[cfg(test)]
mod tests {
    use edgerun_test_support::needed;

    use super::*;

    #[test]
    fn the_kernels_compile_for_turing_ampere_and_hopper_with_dp4a_and_no_fused_floats() {
        let Some(nvrtc) = needed(Nvrtc::load()) else { return };
        for version in [75, 80, 90] {
            assert!(nvrtc.compile(&format!("sm_{version}")).unwrap().starts_with(b"\x7fELF"));
            let ptx = String::from_utf8(nvrtc.compile(&format!("compute_{version}")).unwrap()).unwrap();
            assert!(ptx.contains("dp4a.s32.s32") && ptx.contains("mul.rn.f32") && !ptx.contains("fma.rn"));
        }
        assert!(nvrtc.compile("sm_1").unwrap_err().reason().contains("sm_1"));
    }

    #[test]
    fn the_cache_is_read_unless_it_is_damaged() {
        let (Some(nvrtc), folder) = (needed(Nvrtc::load()), tempfile::tempdir().unwrap()) else { return };
        let compile = || nvrtc.compile_once("sm_80", Some(folder.path())).unwrap();
        let code = compile();
        let path = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
        fs::write(&path, [&b"other"[..], &Sha256::digest(b"other")].concat()).unwrap();
        assert_eq!(compile(), b"other");
        fs::write(&path, &code[..100]).unwrap();
        assert_eq!(compile(), code);
    }
}
