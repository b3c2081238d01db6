//! The keys that name a user's own code, be it an agent, a judge or a method.

use std::path::Path;

use lathe_domain::{invalid::Invalid, model::program::FileDigests};
use lathe_proto::command_files;

use super::table::Table;

pub struct Code {
    pub command: Vec<String>,
    pub directory: Option<String>,
    pub revision: Option<String>,
    pub files: FileDigests,
}

pub fn code(table: &mut Table, folder: &Path) -> Result<Code, Invalid> {
    let command = match table.item("command").and_then(|item| item.as_str()) {
        Some(_) => {
            let message = "no shell reads it, so give a list, like [\"python3\", \"agent.py\"]";
            return Err(table.invalid("command", message));
        }
        None => table.get::<Vec<String>>("command")?.unwrap_or_default(),
    };
    let directory = folder.join(table.get::<String>("directory")?.unwrap_or(".".into()));
    let directory = std::path::absolute(directory).map_err(|it| table.invalid("directory", it))?;
    let number = table.item("revision").and_then(|item| item.as_integer());
    let directory = (!command.is_empty()).then(|| directory.to_string_lossy().into_owned());
    Ok(Code {
        files: command_files::digests(&command, directory.as_deref()),
        directory,
        command,
        revision: number.map_or_else(|| table.get("revision"), |it| Ok(Some(it.to_string())))?,
    })
}
