//! The commands that act as a client of the control plane.

pub mod apply;
pub mod ci;
pub mod control;
pub mod diff;
pub mod export;
pub mod fuse;
pub mod init;
pub mod inspect;
pub mod operate;
pub mod plan;
pub mod report;
pub mod start;
pub mod verify;
