//! What can go wrong with a ring, each as one complete line.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use crate::header::VERSION;
use crate::ring::SLOTS;

/// A failure to open, read or save. A damaged slot is not one: it is skipped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a checkpoint ring cannot have {0} slots; choose {min} to {max}", min = SLOTS.start(), max = SLOTS.end())]
    SlotCount(usize),
    #[error("{folder}: cannot keep state here: {cause}; name a folder that can be written")]
    Folder { folder: PathBuf, cause: io::Error },
    #[error("{folder}: this state folder is in use by another process; stop that one or name another folder")]
    Locked { folder: PathBuf },
    #[error(
        "{slot}: written in format version {version}, but this release reads up to {VERSION}; \
         upgrade acclimate or name another state folder"
    )]
    NewerFormat { slot: PathBuf, version: u32 },
    #[error("{slot}: cannot read this checkpoint: {cause}; make it readable or move it away")]
    Read { slot: PathBuf, cause: io::Error },
    #[error("{path}: cannot save a checkpoint: {cause}; check the disk's free space and permissions")]
    Save { path: PathBuf, cause: io::Error },
}

impl Error {
    /// Whether the user's input or set-up is at fault, as opposed to a failure under way such as a full disk.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::SlotCount(_) | Self::Locked { .. } | Self::NewerFormat { .. } => true,
            Self::Folder { cause, .. } => !matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded),
            Self::Read { cause, .. } => matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidInput),
            Self::Save { .. } => false,
        }
    }
}
