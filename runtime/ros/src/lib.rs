//! Images from ROS 2 topics, and masks to them, over DDS and with no ROS installed.
//!
//! `docs/ros.md` has the topics, their quality of service and the limits.

mod confine;
mod decode;
mod graph;
mod mailbox;
mod messages;
mod node;
mod publisher;
mod settings;
mod subscriber;
pub mod wire;
mod writer;

pub use node::{Node, check_topic};
pub use publisher::Publisher;
pub use settings::Settings;
pub use subscriber::{Counts, Image, Subscriber};

use ros2_client::dds::rustdds as dds;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A setting, a name or a mask that cannot be used.
    #[error("{0}")]
    Invalid(String),
    #[error("ROS: cannot {action}: {cause}")]
    Failed { action: String, cause: String },
}

fn cannot<E: ToString>(action: impl Into<String>) -> impl FnOnce(E) -> Error {
    move |cause| Error::Failed { action: action.into(), cause: cause.to_string() }
}

/// What these locks guard is whole after every statement, so a panic elsewhere spoils nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
