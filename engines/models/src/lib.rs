//! Networks as graph builders, and reading and writing their checkpoints.

mod architecture;
mod batch_norm;
mod calibration;
mod canary;
mod checkpoint;
mod config;
mod deeplab;
mod fold;
mod input;
mod layers;
mod model;
mod network;
mod parameters;
mod segformer;
mod transformer;
mod vit;

pub use architecture::Variant;
pub use calibration::{Calibration, Moments, Site, Usual};
pub use canary::Canary;
pub use checkpoint::{Checkpoint, Fresh, ModelError, floats};
pub use config::Config;
pub use input::Input;
pub use layers::{Map, Tap};
pub use model::Model;
pub use network::{Extras, Network};
pub use parameters::{Group, Parameter, Parameters};
