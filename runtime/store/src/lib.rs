//! The checkpoint ring: a few checksummed files in a folder, of which the newest intact one is the state.
//!
//! It knows bytes, not models. `docs/ring.md` describes the folder and its formats.

mod aside;
mod audit;
mod budget;
mod disk;
mod error;
mod folder;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod header;
mod holder;
mod incident;
mod latch;
mod name;
mod real;
mod record;
mod ring;
mod rotation;
#[cfg(test)]
mod sim;
mod slot;
mod survey;
mod wear;

pub use budget::DEFAULT_BUDGET;
pub use error::Error;
pub use holder::Holder;
pub use incident::slot_file;
pub use real::Room;
pub use ring::Ring;
pub use slot::Checkpoint;
pub use survey::{Condition, SlotReport, Survey, read, survey};
