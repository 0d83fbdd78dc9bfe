//! Opens a state folder, and reads, saves and rolls back its checkpoints.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::budget::Budget;
use crate::disk::{Disk, Place, is_full};
use crate::folder::Folder;
use crate::header::Header;
use crate::real::{Real, Room};
use crate::rotation::SLOTS;
use crate::slot::Slot;
use crate::{Checkpoint, Error, Holder, header};

/// A state folder, held exclusively until dropped.
#[derive(Debug)]
pub struct Ring {
    pub(crate) folder: Folder,
    /// The size of the rotation. The pinned checkpoint comes on top.
    pub(crate) slots: usize,
    /// The slots known to be intact, so that a save need not read gigabytes again.
    pub(crate) intact: HashMap<PathBuf, Header>,
    pub(crate) budget: Budget,
    /// Whether an append has failed, after which the audit log may read as whole and yet be torn on the disk.
    pub(crate) audit_failed: bool,
}

impl Ring {
    /// Creates the folder if need be and locks it. Changes no file in it, unless a power cut left some half moved.
    ///
    /// A folder that is read-only or full opens too: see [`Ring::writable`].
    pub fn open(folder: &Path, slots: usize) -> Result<Ring, Error> {
        Self::open_on(Real::new(), folder, slots)
    }

    /// As [`open`](Self::open), on a disk that a drill can fill.
    pub fn open_drilled(folder: &Path, slots: usize, room: Arc<Room>) -> Result<Ring, Error> {
        Self::open_on(Real::with(room), folder, slots)
    }

    pub(crate) fn open_on(disk: Box<dyn Disk>, path: &Path, slots: usize) -> Result<Ring, Error> {
        if !SLOTS.contains(&slots) {
            return Err(Error::SlotCount(slots));
        }
        let mut folder = Folder { disk, path: path.into() };
        folder.create(path).and_then(|()| folder.disk.lock(path)).map_err(|cause| match cause.kind() {
            ErrorKind::WouldBlock => Error::Locked { folder: path.into(), holder: Holder::of(path) },
            _ => folder.unusable(cause),
        })?;
        if let Err(cause) = folder.settle() {
            log::warn!("{}: cannot tidy an interrupted move, so its files are read in place: {cause}", path.display());
        }
        let budget = Budget::new(folder.wear());
        Ok(Ring { folder, slots, intact: HashMap::new(), budget, audit_failed: false })
    }

    /// Whether the folder takes a small write now. If so, the latch's room is reserved as well.
    pub fn writable(&self) -> Result<(), Error> {
        let probe = self.folder.join("probe.tmp");
        let written = self.folder.disk.write(&probe, Place::Fresh, &[&[0; 4096]]).map(drop);
        self.folder.discard(&probe);
        written.and_then(|()| self.folder.reserve_latch()).map_err(|cause| self.folder.unusable(cause))
    }

    /// Every intact checkpoint, newest first, each read when it is asked for. Damaged slots are skipped with a warning.
    pub fn checkpoints(&mut self) -> Result<impl Iterator<Item = Result<Checkpoint, Error>> + '_, Error> {
        let slots = self.folder.candidates(|_| true)?;
        Ok(slots.into_iter().filter_map(|slot| self.load(&slot).transpose()))
    }

    /// The newest intact checkpoint, pinned or not.
    pub fn latest(&mut self) -> Result<Option<Checkpoint>, Error> {
        self.checkpoints()?.next().transpose()
    }

    /// The pinned checkpoint, which is the newest intact good one: if that is damaged, the one before stands in.
    pub fn good(&mut self) -> Result<Option<Checkpoint>, Error> {
        Ok(self.find(|header| header.good)?.map(|(_, checkpoint)| checkpoint))
    }

    /// Stores a checkpoint durably, in an empty slot, else a damaged one, else the oldest. It may be on probation.
    pub fn save(&mut self, generation: u64, payload: &[u8]) -> Result<(), Error> {
        self.store(generation, false, payload)
    }

    /// Stores a checkpoint durably and pins it. The one that was pinned joins the rotation.
    pub fn save_good(&mut self, generation: u64, payload: &[u8]) -> Result<(), Error> {
        self.store(generation, true, payload)
    }

    /// Durably makes the pinned checkpoint, or the one with `generation`, both the newest and the pinned one.
    /// Returns its generation.
    ///
    /// It is saved anew, so the newer ones stay. On a full disk, a rollback to the pin removes them instead.
    pub fn roll_back(&mut self, generation: Option<u64>) -> Result<u64, Error> {
        let folder = self.folder.path.clone();
        let (source, checkpoint) = match generation {
            None => self.find(|header| header.good)?.ok_or(Error::NoPin { folder }),
            Some(generation) => {
                self.find(|header| header.generation == generation)?.ok_or(Error::NoGeneration { folder, generation })
            }
        }?;
        if source.good && self.newer_than(source)?.is_empty() {
            self.begin(0).map_err(|cause| self.folder.failed("roll back", cause))?;
            return Ok(source.generation);
        }
        match self.store(source.generation, true, &checkpoint.payload) {
            Err(Error::Save { cause, .. }) if is_full(&cause) && generation.is_none() => {
                // The newest goes last, so that a cut leaves either it or the pin on top.
                let remove = |slot: &Slot| self.folder.disk.remove(&slot.path).and_then(|()| self.folder.sync());
                let removed = self.newer_than(source)?.iter().rev().try_for_each(remove);
                removed.map_err(|cause| self.folder.failed("roll back", cause))?;
            }
            stored => stored?,
        }
        Ok(source.generation)
    }

    fn newer_than(&self, source: Header) -> Result<Vec<Slot>, Error> {
        let mut slots = self.folder.slots()?;
        slots.retain(|slot| slot.header().is_some_and(|header| header.sequence > source.sequence));
        Ok(slots)
    }

    fn find(&mut self, wanted: impl Fn(&Header) -> bool) -> Result<Option<(Header, Checkpoint)>, Error> {
        let slots = self.folder.candidates(wanted)?;
        slots.iter().find_map(|slot| self.load(slot).map(|found| slot.header().zip(found)).transpose()).transpose()
    }

    fn load(&mut self, slot: &Slot) -> Result<Option<Checkpoint>, Error> {
        let checkpoint = slot.load()?;
        match slot.header().filter(|_| checkpoint.is_some()) {
            Some(header) => self.intact.insert(slot.path.clone(), header),
            None => self.intact.remove(&slot.path),
        };
        Ok(checkpoint)
    }

    fn store(&mut self, generation: u64, good: bool, payload: &[u8]) -> Result<(), Error> {
        self.folder.settle().map_err(|cause| Error::Save { path: self.folder.path.clone(), cause })?;
        let slots = self.folder.slots()?;
        let highest = slots.first().and_then(Slot::header).map_or(0, |header| header.sequence);
        // A slot that cannot be read today may be the newest, and be read again tomorrow. This one must still beat it.
        let unknown = slots.iter().filter(|slot| slot.header().is_none()).count() as u64;
        let header = Header::new(highest.saturating_add(1 + unknown), generation, good, payload);

        let mut surplus = self.surplus(&slots, good)?;
        let target = surplus.pop().or_else(|| self.empty_slot(&slots));
        let target = target.ok_or_else(|| self.folder.unusable(io::Error::other("every slot's name is taken")))?;
        // An open file keeps its room when it is replaced.
        drop(slots);
        self.begin((header::LENGTH + payload.len()) as u64)
            .and_then(|()| self.folder.replace(&target, "saving.tmp", &[&header.encode(), payload]))
            .and_then(|()| self.folder.sync())
            .map_err(|cause| Error::Save { path: target.clone(), cause })?;
        self.intact.insert(target, header);

        // Left from a larger ring. They go only now that the new checkpoint is safe.
        for path in surplus {
            if let Err(cause) = self.folder.disk.remove(&path) {
                log::warn!("{}: cannot remove this surplus checkpoint: {cause}", path.display());
            }
        }
        Ok(())
    }

    /// Opens every change. The bytes are charged before they are written, or a crash loop would write for free.
    pub(crate) fn begin(&mut self, bytes: u64) -> io::Result<()> {
        self.folder.settle()?;
        self.charge(bytes);
        // This also makes durable whatever a failed change or a killed process left, before anything is built on it.
        self.folder.sync()?;
        if let Err(cause) = self.folder.reserve_latch() {
            log::debug!("{}: cannot reserve room for the latch: {cause}", self.folder.path.display());
        }
        Ok(())
    }
}
