//! The reference names each public method, and each reason that a run or an error gives.

use std::collections::BTreeSet;

use lathe_domain::run::Reason;
use lathe_proto::{DESCRIPTOR, error::ErrorReason};
use lathe_tests::manual::Page;
use prost::Message;
use prost_types::FileDescriptorSet;

#[test]
fn has_the_methods_of_each_public_service() {
    let page = Page::read("docs/api.md");
    let files = FileDescriptorSet::decode(DESCRIPTOR).unwrap().file;
    let services = files.iter().flat_map(|file| &file.service);
    for service in
        services.filter(|service| !["WorkService", "GatewayService"].contains(&service.name()))
    {
        let mut documented = page.column(service.name(), 1);
        documented.retain(|span| span.starts_with(char::is_uppercase));
        let methods = service.method.iter().map(|method| method.name().to_owned());
        assert_eq!(documented, methods.collect(), "{}", service.name());
    }
}

#[test]
fn has_every_reason_of_a_run() {
    let page = Page::read("docs/runs.md");
    let reasons = Reason::ALL.iter().map(Reason::to_string);
    assert_eq!(page.column("Reasons", 1), BTreeSet::from_iter(reasons));
}

#[test]
fn has_every_reason_of_an_error() {
    let page = Page::read("docs/api.md");
    let reasons = ErrorReason::ALL.iter().map(ErrorReason::to_string);
    assert_eq!(page.column("Errors", 1), BTreeSet::from_iter(reasons));
}
