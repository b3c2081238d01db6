//! A server's certificate.

use std::path::PathBuf;

use tokio_rustls::rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{PrivateKeyDer, pem::PemObject},
};

use crate::{
    failure::{Failure, Result},
    trust::{certificates, unreadable},
};

#[derive(clap::Args)]
pub struct Tls {
    /// The certificate chain of its ports, in PEM form
    #[arg(long, env = "LATHE_TLS_CERT", requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, env = "LATHE_TLS_KEY", requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

impl Tls {
    pub fn config(&self) -> Result<Option<ServerConfig>> {
        let (Some(chain), Some(key)) = (&self.tls_cert, &self.tls_key) else { return Ok(None) };
        let chain = certificates("--tls-cert", chain)?;
        let key =
            PrivateKeyDer::from_pem_file(key).map_err(|it| unreadable("--tls-key", key, it))?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        config.map(Some).map_err(|cause| {
            Failure::input(format!(
                "--tls-cert and --tls-key must be a certificate and its key: {cause}"
            ))
        })
    }
}
