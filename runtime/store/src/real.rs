//! The disk that the operating system gives.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use crate::disk::{Disk, File, Place, not_a_file};

/// For a drill: while it `is_full`, nothing that takes room can be written.
#[derive(Debug, Default)]
pub struct Room {
    pub is_full: AtomicBool,
    /// Set by each write that finds it so.
    pub has_refused: AtomicBool,
}

#[derive(Debug)]
pub struct Real {
    /// The open folder, which carries the lock: a lock file could not be made on a read-only disk.
    locked: Option<fs::File>,
    started: Instant,
    room: Arc<Room>,
}

impl Real {
    pub fn new() -> Box<Self> {
        Self::with(Arc::default())
    }

    pub fn with(room: Arc<Room>) -> Box<Self> {
        Box::new(Self { locked: None, started: Instant::now(), room })
    }

    fn find_room(&self) -> io::Result<()> {
        if self.room.is_full.load(Ordering::Relaxed) {
            self.room.has_refused.store(true, Ordering::Relaxed);
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(())
    }
}

impl Disk for Real {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        // Opening a named pipe would block for ever.
        if !fs::metadata(path)?.is_file() {
            return Err(not_a_file());
        }
        Ok(Box::new(fs::File::open(path)?))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn write(&self, path: &Path, place: Place, parts: &[&[u8]]) -> io::Result<Box<dyn File>> {
        if fs::metadata(path).is_ok_and(|metadata| metadata.file_type().is_fifo()) {
            return Err(not_a_file());
        }
        if place != Place::Start {
            self.find_room()?;
        }
        let (truncate, append) = (place == Place::Fresh, place == Place::End);
        let mut file = OpenOptions::new().write(true).create(true).truncate(truncate).append(append).open(path)?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        Ok(Box::new(file))
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        self.find_room().and_then(|()| fs::create_dir(path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        if fs::symlink_metadata(path)?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        fs::File::open(folder)?.sync_all()
    }

    fn lock(&mut self, folder: &Path) -> io::Result<()> {
        let handle = fs::File::open(folder)?;
        handle.try_lock()?;
        self.locked = Some(handle);
        Ok(())
    }

    fn running(&self) -> Duration {
        self.started.elapsed()
    }
}

impl Drop for Real {
    /// Closing is not enough: a child process between fork and exec shares the handle, and with it the lock.
    fn drop(&mut self) {
        if let Some(handle) = &self.locked {
            let _ = handle.unlock();
        }
    }
}

impl File for fs::File {
    fn stat(&self) -> io::Result<(u64, SystemTime)> {
        let metadata = self.metadata()?;
        Ok((metadata.len(), metadata.modified()?))
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_all()
    }
}
