//! The checkpoint ring.
