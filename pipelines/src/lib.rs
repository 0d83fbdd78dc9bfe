//! Frames in, masks and overlay videos out.
