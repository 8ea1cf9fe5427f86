//! Finding the stick's firmware, which is Google's and does not ship with edgerun.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::string::String;
use std::vec::Vec;
use std::{env, format};

use edgerun_session::{DeviceError, Trouble};
use sha2::{Digest, Sha256};

/// The environment variable that names the file.
pub const VARIABLE: &str = "EDGERUN_FIRMWARE";

const FILE_NAME: &str = "apex_latest_single_ep.bin";
const FOLDER_URL: &str =
    "https://raw.githubusercontent.com/google-coral/libedgetpu/e35aed18fea2e2d25d98352e5a5bd357c170bd4d/driver/usb";
/// Where every user can read it, and so can the service, which sees no home folder.
const SHARED_FOLDER: &str = "/usr/local/share/edgerun";
/// The bootloader's memory.
const MAX_LENGTH: usize = 1 << 15;
/// Official libraries have about 1 MB, and debug builds far more.
const MAX_LIBRARY_LENGTH: u64 = 1 << 28;

/// How an image is recognized.
struct Identity {
    start: &'static [u8],
    length: usize,
    sha256: &'static str,
}

const GOOGLES: Identity = Identity {
    start: &[0x02, 0x1e, 0x57, 0x02, 0x14, 0xfa, 0xc2, 0x2f],
    length: 10_783,
    sha256: "3b07311b174b81fd14fd2c887f40d646c0ebf2f140cc5ee5cf8befa0f3e3dc7f",
};

pub(super) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Identity {
    /// The image in `file`, which is the image itself or a library that embeds it.
    fn extract<'a>(&self, file: &'a [u8]) -> Option<&'a [u8]> {
        let candidates = memchr::memmem::find_iter(file, self.start).filter_map(|at| file[at..].get(..self.length));
        candidates.take(16).find(|image| sha256(image) == self.sha256)
    }
}

/// A firmware image, and where it came from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Firmware {
    /// The image.
    pub bytes: Vec<u8>,
    /// The file that it is, or is inside.
    pub path: PathBuf,
    /// Whether it is the image that Google publishes.
    pub is_known: bool,
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_LIBRARY_LENGTH).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The places to look, in order.
struct Search {
    named: Option<PathBuf>,
    variable: Option<PathBuf>,
    data_folders: Vec<PathBuf>,
    library_folders: Vec<PathBuf>,
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Looks in the file `named`, in the one that [`VARIABLE`] names, in the data folders, and inside an installed
/// libedgetpu. Only a file that is `named` may hold an image other than Google's.
pub fn find(named: Option<&Path>) -> Result<Firmware, DeviceError> {
    look_for(named).map_err(|missing| {
        let reason = format!("the Coral stick is in its bootloader, and {}", missing.reason());
        DeviceError::new(missing.trouble(), &reason, missing.fix())
    })
}

/// Whether a service, which has no home folder and none of the user's variables, would find it.
pub(super) fn is_installed_for_all() -> bool {
    Search::of_system().run(&GOOGLES).is_ok()
}

/// The advice that installs it for all users. `curl --create-dirs` would make a folder that others cannot enter.
pub(super) fn download_command() -> String {
    format!(
        "  sudo install -d {SHARED_FOLDER}\n  sudo curl -fL -o {SHARED_FOLDER}/{FILE_NAME} {FOLDER_URL}/{FILE_NAME}"
    )
}

/// [`find`], whose error says nothing of a stick.
pub(super) fn look_for(named: Option<&Path>) -> Result<Firmware, DeviceError> {
    let own = variable("XDG_DATA_HOME")
        .or_else(|| variable("LOCALAPPDATA"))
        .or_else(|| Some(variable("HOME")?.join(".local/share")));
    let listed = ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"]
        .into_iter()
        .chain(cfg!(windows).then_some("PATH"))
        .filter_map(env::var_os);
    let system = Search::of_system();
    let search = Search {
        named: named.map(Into::into),
        variable: variable(VARIABLE),
        data_folders: own.map(|folder| folder.join("edgerun")).into_iter().chain(system.data_folders).collect(),
        library_folders: listed
            .flat_map(|list| Vec::from_iter(env::split_paths(&list)))
            .chain(system.library_folders)
            .collect(),
    };
    search.run(&GOOGLES)
}

impl Search {
    fn of_system() -> Self {
        let multiarch = ["x86_64-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf"]
            .map(|name| Path::new("/usr/lib").join(name));
        let others = ["/usr/lib", "/usr/lib64", "/usr/local/lib", "/opt/homebrew/lib"].map(PathBuf::from);
        Self {
            named: None,
            variable: None,
            data_folders: [SHARED_FOLDER, "/usr/share/edgerun"].map(PathBuf::from).into(),
            library_folders: multiarch.into_iter().chain(others).collect(),
        }
    }

    fn run(&self, identity: &Identity) -> Result<Firmware, DeviceError> {
        let known = |path: &Path, file: &[u8]| {
            identity.extract(file).map(|image| Firmware { bytes: image.into(), path: path.into(), is_known: true })
        };
        // A file that the user chose is never passed over for another.
        if let Some(path) = self.named.as_ref().or(self.variable.as_ref()) {
            let bytes = read(path)
                .map_err(|error| self.missing(&format!("the firmware file {path:?} cannot be read: {error}")))?;
            return match known(path, &bytes) {
                Some(firmware) => Ok(firmware),
                None if self.named.is_some() && (1..=MAX_LENGTH).contains(&bytes.len()) => {
                    Ok(Firmware { bytes, path: path.clone(), is_known: false })
                }
                None => {
                    Err(self.missing(&format!("{path:?} is not the stick's firmware, nor a library that holds it")))
                }
            };
        }
        let libraries = self.library_folders.iter().flat_map(|folder| {
            ["libedgetpu.so.1.0", "libedgetpu.so.1", "libedgetpu.1.0.dylib", "edgetpu.dll"]
                .map(|name| folder.join(name))
        });
        let mut rejected = None;
        for path in self.data_folders.iter().map(|folder| folder.join(FILE_NAME)).chain(libraries) {
            let Ok(bytes) = read(&path) else { continue };
            if let Some(firmware) = known(&path, &bytes) {
                return Ok(firmware);
            }
            rejected.get_or_insert(path);
        }
        Err(self.missing(&rejected.map_or("its firmware is not installed".into(), |path| {
            format!("{path:?} does not hold its firmware, by the SHA-256")
        })))
    }

    fn missing(&self, why: &str) -> DeviceError {
        let unless = if self.named.is_some() {
            ", and leave out --firmware"
        } else if self.variable.is_some() {
            ", and unset EDGERUN_FIRMWARE"
        } else {
            ""
        };
        DeviceError::new(Trouble::NoFirmware, why, &format!("Download it from Google{unless}:\n{}", download_command()))
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, vec};

    use super::*;

    const IMAGE: &[u8] = b"abc";
    const IDENTITY: Identity = Identity {
        start: b"ab",
        length: 3,
        sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    };

    #[test]
    fn each_place_is_tried_in_order_and_only_a_named_file_may_be_unknown() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let mut search =
            Search { named: None, variable: None, data_folders: vec![path("")], library_folders: vec![path("")] };
        let found =
            |search: &Search| search.run(&IDENTITY).map(|firmware| (firmware.bytes, firmware.path, firmware.is_known));

        let missing = found(&search).unwrap_err();
        assert_eq!(missing.trouble(), Trouble::NoFirmware);
        assert!(missing.fix().contains(SHARED_FOLDER) && missing.fix().ends_with(FILE_NAME), "{missing}");

        fs::write(path(FILE_NAME), "<html>not found</html>").unwrap();
        assert!(found(&search).unwrap_err().reason().contains("SHA-256"));
        fs::write(path("libedgetpu.so.1.0"), "ELF abx decoy, then abc and more").unwrap();
        assert_eq!(found(&search), Ok((IMAGE.into(), path("libedgetpu.so.1.0"), true)));
        fs::write(path(FILE_NAME), IMAGE).unwrap();
        assert_eq!(found(&search), Ok((IMAGE.into(), path(FILE_NAME), true)));

        fs::write(path("other"), "xyz").unwrap();
        search.variable = Some(path("other"));
        assert!(found(&search).unwrap_err().fix().contains(VARIABLE));
        search.named = Some(path("other"));
        assert_eq!(found(&search), Ok((b"xyz".into(), path("other"), false)));
        search.named = Some(path("absent"));
        assert!(found(&search).unwrap_err().reason().contains("cannot be read"));
    }
}
