//! What Promptlathe knows, free of clocks, randomness and I/O.

pub mod id;
pub mod limits;
pub mod ticket;
pub mod words;
