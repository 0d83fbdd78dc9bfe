//! The learner as a process of its own, which may crash, hang or fault its GPU without costing a mask.
//!
//! The two share one socket and nothing else. Lessons and weights cross it by way of host memory, as Jetsons lack
//! CUDA's classic IPC, and as memory that both could write would let a broken learner spoil what is being served.

mod child;
mod drill;
mod gaps;
mod link;
mod messages;
mod spare;
mod supervisor;
mod understudy;

pub(crate) use child::as_thread;
#[cfg(test)]
pub(crate) use child::attend;
pub use child::attend_parent;
pub(crate) use drill::{Drill, Drilled, Fault};
pub(crate) use link::{News, Start, Ticker};
pub(crate) use messages::{Brief, Injected, Tick};
pub(crate) use supervisor::Supervisor;
pub(crate) use understudy::Understudy;

/// The argument that makes the `acclimate` command a learner.
pub const COMMAND: &str = "learner";
