//! Segmentation networks as graph builders, and their checkpoints.
