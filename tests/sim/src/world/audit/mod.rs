//! The checks. They see only what the database has committed, what is sent to coordinators and what
//! the provider has charged for.

mod bill;
mod leases;
mod record;

pub use bill::{Account, Bill, Payer};
pub use leases::{Leases, Presented, note_expiries};
pub use record::Record;
