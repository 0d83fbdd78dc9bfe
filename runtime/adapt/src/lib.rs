//! Test-time adaptation methods, for any engine.
