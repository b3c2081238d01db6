//! The keys of a `[[method]]`.

use std::path::Path;

use lathe_domain::invalid::Invalid;
use lathe_proto::v1;

use super::{
    code::{Code, code},
    table::Table,
};

pub fn method(table: &mut Table, folder: &Path) -> Result<v1::Method, Invalid> {
    let Code { command, directory, revision, files } = code(table, folder)?;
    Ok(v1::Method {
        name: table.get("name")?,
        strategy: table.word::<v1::Strategy>("strategy")?,
        command,
        directory,
        revision,
        files,
        env: table.get("env")?.unwrap_or_default(),
        timeout_seconds: table.get("timeout_seconds")?,
        max_requests: table.get("max_requests")?,
        resume: table.word::<v1::ResumePolicy>("resume")?,
    })
}
