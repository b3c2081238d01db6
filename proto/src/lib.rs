//! The gRPC interface, and its conversions to and from the domain's types.

mod agreement;
mod alternatives;
pub mod caller;
mod cell;
pub mod command_files;
mod comparison;
mod diff;
pub mod error;
mod job;
mod json;
mod ledger;
pub mod method;
mod plan;
mod quota;
mod route;
mod run;
pub mod schema;
mod seen;
pub mod transport;
mod version;
pub mod word;
pub mod work;

pub use job::{applying, inherit, registered::registrable};
pub use run::{round, timestamp};
pub use version::version;

pub mod v1 {
    tonic::include_proto!("lathe.v1");
}

/// The encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTOR: &[u8] = tonic::include_file_descriptor_set!("descriptor");

/// The name of every RPC.
pub fn methods() -> Vec<String> {
    let pool = schema::descriptor::<v1::Job>().parent_pool().clone();
    let methods = pool.services().flat_map(|service| Vec::from_iter(service.methods()));
    methods.map(|method| method.name().into()).collect()
}
