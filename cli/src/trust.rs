//! What a process presents to a server, and whose certificates it accepts.

use std::path::{Path, PathBuf};

use lathe_proto::transport::Transport;

use crate::{
    dataset::text::read_to_string,
    failure::{Failure, Result},
};

const MAX_PEM_BYTES: u64 = 4 << 20;

#[derive(Clone, clap::Args)]
pub struct Trust {
    /// Your token for that server
    #[arg(long, global = true, env = "LATHE_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    token: Option<String>,
    /// PEM authorities to trust for the server, and for PostgreSQL, RabbitMQ and Redis
    #[arg(long, global = true, env = "LATHE_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

impl Trust {
    pub fn authorities(&self) -> Result<Option<String>> {
        self.ca_file.as_deref().map(|path| pem("--ca-file", path, "CERTIFICATE")).transpose()
    }

    pub fn connect(&self, urls: &str) -> Result<Transport> {
        let transport = Transport::remote(urls, self.authorities()?.as_deref());
        let transport = transport.map_err(|error| Failure::input(format!("--server: {error}")))?;
        let malformed = || Failure::input("--token: this holds more than a token; give it alone");
        match self.token.as_deref().map(str::trim).filter(|token| !token.is_empty()) {
            Some(token) => transport.with_token(token).ok_or_else(malformed),
            None => Ok(transport),
        }
    }
}

/// A file's text, if it holds a PEM block with this `label`.
pub fn pem(flag: &str, path: &Path, label: &str) -> Result<String> {
    let text = read_to_string(path, MAX_PEM_BYTES);
    let text = text.map_err(|error| Failure::input(format!("{flag}: {error}")))?;
    if !text.contains(&format!("{label}-----")) {
        let (path, what) = (path.display(), label.to_lowercase());
        return Err(Failure::input(format!(
            "{flag}: {path} holds no {what}; give one in PEM form"
        )));
    }
    Ok(text)
}
