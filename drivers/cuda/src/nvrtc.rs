//! Compiles the kernels, and keeps the result on disk.

use std::ffi::CString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use edgerun_session::{DeviceError, Trouble};
use sha2::{Digest, Sha256};

use crate::nvrtc_library::NvrtcLibrary;

pub(crate) const SOURCE: &str = include_str!("kernels.cu");
const ADVICE: &str = "Install an NVRTC that knows this GPU: 13 for Turing and later, 12 for Pascal and Volta.";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Nvrtc(NvrtcLibrary);

impl Nvrtc {
    /// The newest, for when there is no GPU to suit.
    pub(crate) fn load() -> Result<Self, DeviceError> {
        Ok(Self(NvrtcLibrary::installed()?[0]))
    }

    /// The newest that knows a GPU of this `capability`, and whose code a driver for CUDA `major` takes.
    /// Otherwise `too_new` makes the error from the version of one that knows the GPU.
    pub(crate) fn suiting(
        capability: i32,
        major: i32,
        too_new: impl Fn(i32) -> DeviceError,
    ) -> Result<Self, DeviceError> {
        let all = NvrtcLibrary::installed()?;
        let knowing = Vec::from_iter(all.iter().filter(|library| library.knows(capability)));
        match (knowing.iter().find(|library| library.version[0] <= major), knowing.last()) {
            (Some(library), _) => Ok(Self(**library)),
            (None, Some(oldest)) => Err(too_new(oldest.version[0])),
            (None, None) => {
                let reason = format!("NVRTC {} cannot compile for sm_{capability}", all[0].version[0]);
                Err(DeviceError::new(Trouble::NoLibrary, &reason, ADVICE))
            }
        }
    }

    /// The kernels for `architecture`: a cubin for `sm_80`, and PTX for `compute_80`.
    pub(crate) fn compile(self, architecture: &str) -> Result<Vec<u8>, DeviceError> {
        let [major, minor] = self.0.version;
        let failed = |why: &str| {
            let reason = format!("NVRTC {major}.{minor} cannot compile for {architecture}: {}", why.trim());
            DeviceError::new(Trouble::Failed, &reason, ADVICE)
        };
        let source = CString::new(SOURCE).expect("the source has no NUL");
        let target = CString::new(format!("--gpu-architecture={architecture}")).map_err(|_| failed("it has a NUL"))?;
        let options = [target, c"--fmad=false".into(), c"--std=c++17".into()];
        self.0.compile(&source, &options, architecture.starts_with("compute")).map_err(|log| failed(&log))
    }

    /// The same, through a cache in `folder`. A file there ends in the hash of the rest, since the driver trusts a cubin.
    pub(crate) fn compile_once(self, architecture: &str, folder: Option<&Path>) -> Result<Vec<u8>, DeviceError> {
        let Some(folder) = folder else { return self.compile(architecture) };
        let path = folder
            .join(format!("{architecture}-{:.16x}.cubin", Sha256::digest(format!("{:?}{SOURCE}", self.0.version))));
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
        assert!(nvrtc.0.knows(90) && !nvrtc.0.knows(1));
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
