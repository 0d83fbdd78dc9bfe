//! Runs acclimate's plans with SIMD and threads.
