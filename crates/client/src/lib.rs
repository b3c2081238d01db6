//! All that a client of the control plane knows besides its screen: reading a job and its files,
//! following a run, and taking its results away. Nothing here prints.

pub mod apply;
pub mod bundle;
mod client;
pub mod disk;
pub mod draft;
mod error;
pub mod evidence;
pub mod export;
pub mod follow;
pub mod guess;
pub mod job_file;
mod labelling;
pub mod prepare;
pub mod revision;
pub mod seen_file;
mod upload;
pub mod verify;

pub use client::{Client, request_id};
pub use error::{Error, Notice, Notices, Notify, Result};
