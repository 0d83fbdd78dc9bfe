//! Reads files by name, from a folder on disk or from memory.

use std::{
    borrow::Cow,
    fmt,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;

use super::{ModelError, at};

/// B5 with Adam's moments is a quarter of this.
const MOST_BYTES: u64 = 4 << 30;
/// An exported Vision Transformer's calibration carries its patch embedding.
const MOST_JSON_BYTES: u64 = 64 << 20;
const LFS_POINTER: &[u8] = b"version https://git-lfs";

pub(super) enum Folder<'a> {
    Disk(PathBuf),
    Memory { name: &'a str, files: Vec<(&'a str, &'a [u8])> },
}

impl fmt::Debug for Folder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root().fmt(f)
    }
}

impl<'a> Folder<'a> {
    pub fn root(&self) -> &Path {
        match self {
            Self::Disk(path) => path,
            Self::Memory { name, .. } => name.as_ref(),
        }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    pub fn has(&self, name: impl AsRef<Path>) -> bool {
        match self {
            Self::Disk(_) => self.path(name).exists(),
            Self::Memory { files, .. } => files.iter().any(|file| name.as_ref() == Path::new(file.0)),
        }
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Result<Cow<'a, [u8]>, ModelError> {
        self.read_start(name.as_ref(), MOST_BYTES, MOST_BYTES)
    }

    /// Enough of a file to tell its format.
    pub fn peek(&self, name: &Path) -> Result<Cow<'a, [u8]>, ModelError> {
        self.read_start(name, 64, MOST_BYTES)
    }

    pub fn json<T: DeserializeOwned>(&self, name: impl AsRef<Path>) -> Result<T, ModelError> {
        let bytes = self.read_start(name.as_ref(), MOST_JSON_BYTES, MOST_JSON_BYTES)?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(text).map_err(at(&self.path(name)))
    }

    /// At least `wanted` bytes, if there are so many, of a file that may have `most`.
    fn read_start(&self, name: &Path, wanted: u64, most: u64) -> Result<Cow<'a, [u8]>, ModelError> {
        let path = self.path(name);
        let bytes = match self {
            Self::Disk(_) => read_file(&path, wanted, most).map(Cow::Owned),
            Self::Memory { files, .. } => {
                let file = files.iter().find(|file| name == Path::new(file.0));
                file.map(|file| Cow::Borrowed(file.1)).ok_or("there is no such file".into())
            }
        };
        let bytes = bytes.map_err(at(&path))?;
        if bytes.starts_with(LFS_POINTER) {
            return Err(at(&path)("this is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder"));
        }
        Ok(bytes)
    }
}

fn read_file(path: &Path, wanted: u64, most: u64) -> Result<Vec<u8>, String> {
    // Before opening, as opening a pipe waits for its writer.
    let metadata = fs::metadata(path).map_err(|error| error.to_string())?;
    if !metadata.is_file() {
        return Err("this is not a plain file".into());
    }
    if metadata.len() > most {
        return Err(format!("it has {} bytes, but may have {} MiB", metadata.len(), most >> 20));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(metadata.len().min(wanted) as usize).map_err(|error| error.to_string())?;
    let read = File::open(path).and_then(|file| file.take(wanted).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| error.to_string())
}
