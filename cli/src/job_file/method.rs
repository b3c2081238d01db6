//! The keys of a `[[method]]`.

use std::path::Path;

use lathe_domain::invalid::Invalid;
use lathe_proto::v1;

use super::table::Table;

pub fn method(table: &mut Table, folder: &Path) -> Result<v1::Method, Invalid> {
    let command: Option<Vec<String>> = table.get("command")?;
    let folder = std::path::absolute(folder.join(".")).ok().filter(|_| command.is_some());
    Ok(v1::Method {
        name: table.get("name")?,
        strategy: table.word::<v1::Strategy>("strategy")?,
        command: command.unwrap_or_default(),
        directory: folder.map(|folder| folder.to_string_lossy().into()),
        env: table.get("env")?.unwrap_or_default(),
        revision: table.get("revision")?,
        timeout_seconds: table.get("timeout_seconds")?,
        max_requests: table.get("max_requests")?,
        resume: table.word::<v1::Resume>("resume")?,
    })
}
