//! The checkpoint ring: a few checksummed files in a folder, of which the newest intact one is the state.
//!
//! It knows bytes, not models. `docs/state.md` describes the format.

mod error;
mod header;
mod ring;
mod slot;

pub use error::Error;
pub use ring::{Checkpoint, Ring};
