//! What a search draws on and leaves behind. The search itself is
//! [`crate::workflow::optimization`].

pub mod analysis;
pub mod evidence;
pub mod examples;
pub mod front;
pub mod lessons;
pub mod log;
pub mod paste;
pub mod pool;
pub mod replay;
pub mod rules;
