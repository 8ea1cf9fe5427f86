//! XLA's `CompileOptionsProto`. So few fields are set that they are encoded here.

use std::fs;

use edgerun_session::DeviceError;

use crate::failure;

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn number(field: u8, value: i64) -> Vec<u8> {
    [vec![field << 3], varint(value as u64)].concat()
}

fn message(field: u8, bytes: &[u8]) -> Vec<u8> {
    [&[field << 3 | 2], &varint(bytes.len() as u64)[..], bytes].concat()
}

/// Any device, one replica and one partition.
pub(super) fn for_one_device() -> Vec<u8> {
    message(3, &[number(1, -1), number(4, 1), number(5, 1)].concat())
}

/// One of `XLA_FLAGS`, for this compilation alone.
fn flag(name: &str, value: &[u8]) -> Vec<u8> {
    message(7, &[message(1, name.as_bytes()), message(2, value)].concat())
}

/// Calls `compile` with options that have XLA write out its optimized program, and returns that.
pub(super) fn dumping(compile: impl FnOnce(&[u8]) -> Result<(), DeviceError>) -> Result<String, DeviceError> {
    let failed = |why: &dyn std::fmt::Display| failure("show its program", &why.to_string());
    let folder = tempfile::tempdir().map_err(|cause| failed(&cause))?;
    let to = flag("xla_dump_to", &message(1, folder.path().as_os_str().as_encoded_bytes()));
    compile(&[for_one_device(), to, flag("xla_dump_hlo_as_text", &number(2, 1))].concat())?;
    let mut paths = folder.path().read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let path = paths.find(|path| path.as_os_str().as_encoded_bytes().ends_with(b"after_optimizations.txt"));
    fs::read_to_string(path.ok_or_else(|| failed(&"the plugin wrote none"))?).map_err(|cause| failed(&cause))
}
