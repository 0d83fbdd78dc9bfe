//! Static graphs with reverse-mode differentiation, and the interface that engines implement.
