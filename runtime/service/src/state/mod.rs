//! The state folder: opened for a model, written off the serving path, and managed by `acclimate state`.

mod commands;
mod desk;
mod incident;
mod keeper;

use std::{io::ErrorKind, path::Path};

use acclimate_adapt::Payload;
use acclimate_store::{Checkpoint, Error as Fault, Ring};
pub use commands::{RolledBack, adapted, export_state, list_state, reset_state, roll_back_state};
pub use incident::Incident;
pub use keeper::Keeper;

use crate::{Error, config::Config};

/// Opens the ring with the state of the model that has this fingerprint, and reads its newest checkpoint. Another
/// model's state is set aside, and comes back with that model. `None` if the disk does not allow that.
pub fn open_for(
    folder: &Path,
    config: &Config,
    fingerprint: &str,
) -> Result<Option<(Ring, Option<Checkpoint>)>, Error> {
    let mut ring = Ring::open_drilled(folder, config.state.slots, config.hazards.room.clone())?;
    ring.set_budget(config.state.budget.saturating_mul(1_000_000));
    let mut latest = ring.latest()?;
    match ring.writable() {
        Err(Fault::Folder { cause, .. }) if cause.kind() != ErrorKind::PermissionDenied => {
            // A vehicle whose disk has filled or worn out must still see.
            log::warn!(
                "{}: cannot write here: {cause}; masks go on, but nothing is saved until that is mended",
                folder.display()
            );
        }
        writable => writable?,
    }
    let theirs = latest.as_ref().and_then(|latest| Some(Payload::open(&latest.payload).ok()?.fingerprint().to_owned()));
    let mut exchange = || {
        if let Some(theirs) = theirs.as_ref().filter(|&theirs| theirs != fingerprint) {
            let aside = ring.set_aside(theirs)?;
            log::warn!("the state was learnt from another model, so it is set aside in {}", aside.display());
            latest = None;
        }
        if latest.is_none() && ring.take_back(fingerprint)? {
            log::warn!("this model's state had been set aside, and is in use again");
            latest = ring.latest()?;
        }
        Ok(())
    };
    match exchange() {
        Err(error @ Fault::Change { .. }) => {
            log::warn!("{error}; this run starts from the factory model, and saves nothing")
        }
        exchanged => return Ok(exchanged.map(|()| Some((ring, latest)))?),
    }
    Ok(None)
}
