//! Records masks as numbered PNG files, off the serving path.

use std::fs;
use std::path::Path;

use crate::outlet::Outlet;
use crate::shelf::Shelf;
use crate::{Error, Mask, MaskInfo, OutputStatus, Palette, masks};

/// About a second of masks, which rides out a disk's pauses.
const QUEUE: usize = 32;

/// Writes `000000.png` upward, each with its `MaskInfo` as JSON in the text chunk `acclimate`. Dropping it finishes it.
pub struct MaskRecorder(Outlet<(Mask, MaskInfo)>);

impl MaskRecorder {
    /// Makes the folder, and goes on after the masks in it. Past `disk_bytes`, the oldest of them are deleted.
    pub fn create(folder: &Path, palette: Palette, disk_bytes: u64) -> Result<MaskRecorder, Error> {
        // One name for all, so that kills leave no litter.
        let part = folder.join(".mask.part");
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&part, []))
            .and_then(|()| fs::remove_file(&part))
            .map_err(|cause| Error::unusable(folder, format!("cannot write: {cause}"), "name a writable folder"))?;
        let mut shelf = Shelf::open(folder, disk_bytes, |number| format!("{number:06}.png").into())?;
        let folder = folder.to_owned();
        let write = move |(mask, info): (Mask, MaskInfo)| {
            mask.check()?;
            let png = masks::encode(&mask, &palette, serde_json::to_string(&info).ok())
                .map_err(|cause| Error::write(&folder, cause))?;
            shelf
                .make_room(png.len() as u64)
                .and_then(|()| fs::write(&part, &png))
                .and_then(|()| fs::rename(&part, shelf.next()))
                .map_err(|cause| Error::write(&folder, cause))?;
            shelf.add(png.len() as u64);
            Ok(true)
        };
        Outlet::spawn("masks", QUEUE, write).map(Self)
    }

    /// Queues a copy of the mask, or drops it if the disk is behind. Never waits.
    pub fn push(&self, mask: &Mask, info: &MaskInfo) {
        self.0.offer((mask.clone(), info.clone()));
    }

    pub fn status(&self) -> OutputStatus {
        self.0.status()
    }

    /// Writes what is queued, waiting less than a second for it.
    pub fn finish(mut self) -> OutputStatus {
        self.0.finish()
    }
}
