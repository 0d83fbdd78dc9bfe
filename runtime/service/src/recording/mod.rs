//! Recordings: a run's frames with all that decided its masks, and playing them again to the bit.

mod excerpt;
mod format;
mod recorder;
mod reenact;

use std::path::Path;

use acclimate_pipelines::{Error, Source};
use acclimate_tape::{Bag, is_bag};
pub use excerpt::{Excerpt, FILE as EXCERPT_FILE};
pub use format::{Decisions, Header, Heard, Origin, Staged};
pub use recorder::{Recorder, Taken};
pub use reenact::Reenactment;

/// Opens a bag or a recording, or whatever else is at hand.
pub fn open_source(given: &Path) -> Result<Box<dyn Source>, Error> {
    if is_bag(given) { Ok(Box::new(Bag::open(given)?)) } else { acclimate_pipelines::open(given) }
}
