//! Frames, notes and attachments in MCAP files. Frames are ROS 2 image messages, so a recording is also a bag.
//!
//! It knows nothing of what the notes mean. `docs/recording.md` has the format and the limits.

mod bag;
mod reader;
mod writer;

pub use bag::{Bag, is_bag};
pub use reader::{Item, Reader};
pub use writer::Writer;
