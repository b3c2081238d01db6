//! What a process presents to a server, whose certificates it accepts, and where it may do without.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lathe_domain::access::is_loopback;
use lathe_proto::transport::Transport;
use tokio_rustls::rustls::pki_types::{CertificateDer, pem::PemObject};
use url::Url;

use crate::failure::{Failure, Result};

#[derive(Clone, clap::Args)]
pub struct Trust {
    /// Your token for that server
    #[arg(long, global = true, env = "LATHE_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    token: Option<String>,
    /// PEM authorities to trust for the server, and for PostgreSQL, RabbitMQ and Redis
    #[arg(long, global = true, env = "LATHE_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// Let tokens and passwords leave this machine without TLS, on a network that is safe otherwise
    #[arg(long, global = true, env = "LATHE_ALLOW_PLAINTEXT", value_parser = clap::builder::FalseyValueParser::new())]
    pub allow_plaintext: bool,
}

impl Trust {
    pub fn has_token(&self) -> bool {
        self.token.as_ref().is_some_and(|token| !token.trim().is_empty())
    }

    pub fn authorities(&self) -> Result<Option<String>> {
        self.ca_file.as_deref().map(|path| authorities("--ca-file", path)).transpose()
    }

    pub fn connect(&self, urls: &str) -> Result<Transport> {
        let transport = Transport::remote(urls, self.authorities()?.as_deref());
        let transport = transport.map_err(|error| Failure::input(format!("--server: {error}")))?;
        let Some(token) = self.token.as_deref().map(str::trim).filter(|it| !it.is_empty()) else {
            return Ok(transport);
        };
        for url in urls.split(',').map(str::trim) {
            let scheme = if url.contains("://") { "" } else { "http://" };
            self.check_encrypted("--server", &format!("{scheme}{url}"), "https")?;
        }
        let malformed = || Failure::input("--token: this holds more than a token; give it alone");
        transport.with_token(token).ok_or_else(malformed)
    }

    /// Refuses a URL of another machine, unless it has the scheme with TLS. A malformed one is left
    /// to whoever connects.
    pub fn check_encrypted(&self, flag: &str, url: &str, with_tls: &str) -> Result<()> {
        let url = Url::parse(url).ok().filter(|url| url.scheme() != with_tls);
        match url.as_ref().and_then(Url::host_str) {
            Some(host) if !is_loopback(host) && !self.allow_plaintext => {
                Err(Failure::input(format!(
                    "{flag}: credentials would reach {host} in plain text; use {with_tls}://, or give \
                 --allow-plaintext if the network is safe"
                )))
            }
            _ => Ok(()),
        }
    }
}

/// A file's text, if it holds a certificate.
pub fn authorities(flag: &str, path: &Path) -> Result<String> {
    certificates(flag, path)?;
    fs::read_to_string(path).map_err(|error| unreadable(flag, path, error))
}

pub fn certificates(flag: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>);
    match all.map_err(|error| unreadable(flag, path, error))? {
        none if none.is_empty() => {
            let path = path.display();
            Err(Failure::input(format!(
                "{flag}: {path} holds no certificate; give one in PEM form"
            )))
        }
        all => Ok(all),
    }
}

pub fn unreadable(flag: &str, path: &Path, error: impl std::fmt::Display) -> Failure {
    Failure::input(format!(
        "{flag}: cannot read {}: {error}; give a file in PEM form",
        path.display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reached_in_plain_text_unasked() {
        let mut trust = Trust { token: None, ca_file: None, allow_plaintext: false };
        let passes = |trust: &Trust, url| trust.check_encrypted("--amqp-url", url, "amqps").is_ok();
        for url in ["amqp://u:p@127.0.0.2", "amqp://LOCALHOST:1", "amqp://[::1]", "amqps://mq"] {
            assert!(passes(&trust, url), "{url}");
        }
        let remote =
            ["amqp://mq", "amqp://192.0.2.1", "amqp://localhost@mq", "amqp://localhost.mq"];
        assert!(!remote.iter().any(|url| passes(&trust, url)));
        trust.allow_plaintext = true;
        assert!(remote.iter().all(|url| passes(&trust, url)));
    }
}
