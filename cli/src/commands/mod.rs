//! The commands that act as a client of the control plane.

pub mod control;
pub mod export;
pub mod init;
pub mod inspect;
pub mod start;
