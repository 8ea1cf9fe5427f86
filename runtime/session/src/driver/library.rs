//! Finds the native libraries that back ends open.

use std::env;
use std::path::{Path, PathBuf};

use crate::{DeviceError, Trouble};

/// A library, and where it may be.
#[derive(Clone, Copy, Debug)]
pub struct Library {
    /// What people call it.
    pub name: &'static str,
    /// The environment variable that names its file, or nothing.
    pub variable: &'static str,
    /// Where pip's packages put it, below `site-packages`.
    pub in_packages: &'static [&'static str],
    /// How to get it.
    pub install: &'static str,
}

impl Library {
    /// The file that the variable names, or else the first that pip has installed.
    pub fn find(&self) -> Result<PathBuf, DeviceError> {
        let Self { name, variable, .. } = self;
        check_loading_works(name)?;
        if let Some(named) = env::var_os(variable).filter(|named| !named.is_empty()) {
            // A bare name would send the loader searching.
            let path = std::path::absolute(&named).ok().filter(|path| path.is_file());
            return path.ok_or_else(|| self.missing(&format!("{variable} names {named:?}, which is not a file")));
        }
        self.in_all_packages().into_iter().next().ok_or_else(|| self.missing(&format!("{name} was not found")))
    }

    /// Every copy that pip has installed.
    pub fn in_all_packages(&self) -> Vec<PathBuf> {
        let folders = package_folders();
        let paths = folders.iter().flat_map(|folder| self.in_packages.iter().map(|relative| folder.join(relative)));
        paths.filter(|path| path.is_file()).collect()
    }

    /// The error for a file that was found, and is of no use because of `cause`.
    pub fn unusable(&self, path: &Path, cause: &dyn std::error::Error) -> DeviceError {
        let cause = cause.source().unwrap_or(cause);
        self.missing(&format!("{path:?} does not load as {}: {cause}", self.name))
    }

    fn missing(&self, reason: &str) -> DeviceError {
        let fix = match self.variable {
            "" => format!("{}.", self.install),
            variable => format!("{}, or set {variable} to its file.", self.install),
        };
        DeviceError::new(Trouble::NoLibrary, reason, &fix)
    }
}

/// A static program has its own copy of glibc, and a library that brings another may crash it.
pub fn check_loading_works(name: &str) -> Result<(), DeviceError> {
    if cfg!(all(target_os = "linux", target_feature = "crt-static")) {
        let reason = format!("this build is statically linked, and cannot open {name}");
        return Err(DeviceError::new(
            Trouble::NoLibrary,
            &reason,
            "Use the Python package, or build edgerun with cargo install.",
        ));
    }
    Ok(())
}

/// The `site-packages` of the active environment, of every Python on the path, and of the user. No Python is run, and
/// nothing is taken relative to the working folder.
fn package_folders() -> Vec<PathBuf> {
    let list = |variable| Vec::from_iter(env::split_paths(&env::var_os(variable).unwrap_or_default()));
    let mut prefixes = [list("VIRTUAL_ENV"), list("CONDA_PREFIX")].concat();
    prefixes.extend(list("PATH").iter().flat_map(|programs| programs.parent()).map(Path::to_owned));
    prefixes.extend(env::home_dir().map(|home| home.join(".local")));
    let mut folders = list("PYTHONPATH");
    for prefix in prefixes {
        let mut pythons =
            Vec::from_iter(prefix.join("lib").read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        pythons.retain(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python3")));
        pythons.sort();
        folders
            .extend(pythons.iter().flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name))));
    }
    folders.retain(|folder| folder.is_absolute());
    folders
}
