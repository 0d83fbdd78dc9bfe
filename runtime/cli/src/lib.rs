//! Segmentation that keeps learning on the device, without labels.
