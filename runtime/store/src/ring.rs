//! Chooses which slot to read and which to replace, and replaces it atomically.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::header::{self, Header};
use crate::slot::Slot;

pub const SLOTS: RangeInclusive<usize> = 2..=64;

/// One fixed name, so that what a power cut leaves behind is replaced by the next save and never piles up.
const TEMPORARY: &str = "saving.tmp";

/// What one save stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub generation: u64,
    pub payload: Vec<u8>,
}

/// A state folder, held exclusively until dropped.
#[derive(Debug)]
pub struct Ring {
    folder: PathBuf,
    /// The open folder, which carries the lock: a lock file would change the folder's contents.
    handle: File,
    slots: usize,
    /// Whether each payload met so far was intact, so that a save need not read gigabytes again.
    verdicts: HashMap<PathBuf, bool>,
}

impl Ring {
    /// Creates the folder if need be, locks it and proves it writable. Changes no file in it.
    pub fn open(folder: &Path, slots: usize) -> Result<Ring, Error> {
        if !SLOTS.contains(&slots) {
            return Err(Error::SlotCount(slots));
        }
        let unusable = |cause| Error::Folder { folder: folder.into(), cause };
        let handle = create_durably(folder).and_then(|()| File::open(folder)).map_err(unusable)?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked { folder: folder.into() },
            TryLockError::Error(cause) => unusable(cause),
        })?;
        let ring = Ring { folder: folder.into(), handle, slots, verdicts: HashMap::new() };
        // This file has no name, so it cannot be left behind.
        tempfile::tempfile_in(folder).map_err(unusable)?;
        Ok(ring)
    }

    /// The newest intact checkpoint. Damaged slots are skipped with a warning.
    pub fn latest(&mut self) -> Result<Option<Checkpoint>, Error> {
        let warn = |slot: &Slot, cause: &str| log::warn!("{}: damaged, so skipped: {cause}", slot.path.display());
        let slots = self.newest_first()?;
        // Any of these may have been the newest.
        for slot in &slots {
            if let Err(cause) = &slot.header {
                warn(slot, cause);
            }
        }
        for slot in &slots {
            let Ok(header) = &slot.header else { continue };
            let payload = slot.load(header)?;
            self.verdicts.insert(slot.path.clone(), payload.is_some());
            match payload {
                Some(payload) => return Ok(Some(Checkpoint { generation: header.generation, payload })),
                None => warn(slot, "its payload fails its checksum"),
            }
        }
        Ok(None)
    }

    /// Stores a checkpoint durably, in an empty slot, else a damaged one, else the oldest.
    pub fn save(&mut self, generation: u64, payload: &[u8]) -> Result<(), Error> {
        let slots = self.newest_first()?;
        let newest = slots.iter().find_map(|slot| slot.header.as_ref().ok());
        let header = Header {
            sequence: newest.map_or(1, |header| header.sequence.saturating_add(1)),
            generation,
            payload_length: payload.len() as u64,
            payload_checksum: header::checksum(payload),
        };
        let empty = (0..).map(|index| self.slot_path(index)).find(|path| slots.iter().all(|slot| slot.path != *path));
        let mut surplus = self.surplus(slots)?;
        let target = surplus.pop().or(empty).expect("an endless range has an unused index");

        self.replace(&target, &header, payload).map_err(|cause| Error::Save { path: target.clone(), cause })?;
        self.verdicts.insert(target, true);

        // Left from a larger ring. They go only now that the new checkpoint is safe.
        for path in surplus {
            if let Err(cause) = fs::remove_file(&path) {
                log::warn!("{}: cannot remove this surplus checkpoint: {cause}", path.display());
            }
        }
        Ok(())
    }

    fn slot_path(&self, index: usize) -> PathBuf {
        self.folder.join(format!("slot-{index:02}.ckpt"))
    }

    /// Every slot file, whatever size the ring had when it was written. Those with no usable header come last.
    fn newest_first(&self) -> Result<Vec<Slot>, Error> {
        let mut slots = Vec::new();
        for index in 0..*SLOTS.end() {
            slots.extend(Slot::inspect(self.slot_path(index))?);
        }
        slots.sort_by_key(|slot| Reverse(slot.header.as_ref().ok().map(|header| header.sequence)));
        Ok(slots)
    }

    /// The slots that must go to make room for one more, the least valuable last.
    fn surplus(&mut self, newest_first: Vec<Slot>) -> Result<Vec<PathBuf>, Error> {
        if newest_first.len() < self.slots {
            return Ok(Vec::new());
        }
        let (mut intact, mut others) = (Vec::new(), Vec::new());
        for slot in newest_first {
            // At least one stays, so the newest intact slot is never surplus.
            let stays = intact.len() < self.slots - 1 && self.is_intact(&slot)?;
            if stays { &mut intact } else { &mut others }.push(slot.path);
        }
        Ok(others.split_off(self.slots - 1 - intact.len()))
    }

    fn is_intact(&mut self, slot: &Slot) -> Result<bool, Error> {
        let Ok(header) = &slot.header else { return Ok(false) };
        if !self.verdicts.contains_key(&slot.path) {
            self.verdicts.insert(slot.path.clone(), slot.verify(header)?);
        }
        Ok(self.verdicts[&slot.path])
    }

    fn replace(&self, target: &Path, header: &Header, payload: &[u8]) -> io::Result<()> {
        let temporary = self.folder.join(TEMPORARY);
        let written = File::create(&temporary).and_then(|mut file| {
            file.write_all(&header.encode())?;
            file.write_all(payload)?;
            file.sync_all()?;
            fs::rename(&temporary, target)
        });
        if written.is_err() {
            // The first error is the one to report.
            let _ = fs::remove_file(&temporary);
        }
        written?;
        self.handle.sync_all()
    }
}

impl Drop for Ring {
    /// Closing is not enough: a child process between fork and exec shares the handle, and with it the lock.
    fn drop(&mut self) {
        let _ = self.handle.unlock();
    }
}

/// Like `create_dir_all`, but the new folders survive a power cut, or the checkpoints in them would not.
fn create_durably(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    if folder.exists() && !folder.is_dir() {
        return Err(ErrorKind::NotADirectory.into());
    }
    let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(&folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}
