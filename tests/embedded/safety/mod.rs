//! What holds under default settings, whatever the machine, the files or the replies do.

#[cfg(target_os = "linux")]
mod accounts;
mod deaths;
mod folder;
#[cfg(target_os = "linux")]
mod limits;
mod text;
