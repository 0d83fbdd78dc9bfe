//! The serve loop, with its settings, replay and reports.
