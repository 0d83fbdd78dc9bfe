//! Segmentation networks as graph builders, and reading their checkpoints.

mod config;
mod head;
mod layers;
mod model;
mod parameters;
mod segformer;

pub use config::{Config, Input, Variant};
pub use layers::Map;
pub use model::{Model, ModelError, floats};
pub use parameters::{Group, Parameter, Parameters};
pub use segformer::{Extras, Segformer};
