//! A throw-away PgBouncer in front of one database.

use std::fs;

use super::{
    installation::Installation,
    sandbox::{Sandbox, Server, free_port, listens},
};

pub struct PgBouncer {
    _server: Server,
    _sandbox: Sandbox,
    port: u16,
}

impl PgBouncer {
    /// With the default of every setting but `pool_mode`. `database` is a URL of [`super::Postgres`].
    pub async fn start(database: &str, pool_mode: &str) -> Self {
        let (sandbox, port) = (Sandbox::unprivileged("pgbouncer"), free_port());
        let address = database.rsplit_once(':').and_then(|(_, rest)| rest.split_once('/'));
        let (behind, name) = address.expect("a URL with a port and a database");
        let settings = format!(
            "[databases]\n\
             pooled = host=127.0.0.1 port={behind} dbname={name} user=lathe\n\
             [pgbouncer]\n\
             listen_addr = 127.0.0.1\n\
             listen_port = {port}\n\
             unix_socket_dir =\n\
             auth_type = any\n\
             pool_mode = {pool_mode}\n"
        );
        fs::write(sandbox.folder().join("pgbouncer.ini"), settings).expect("a writable folder");
        let mut pgbouncer = Installation::of("pgbouncer").command("pgbouncer");
        pgbouncer.arg("pgbouncer.ini");
        let server = sandbox.serve(pgbouncer, "TERM", || listens(port)).await;
        Self { _server: server, _sandbox: sandbox, port }
    }

    pub fn url(&self) -> String {
        format!("postgres://lathe@127.0.0.1:{}/pooled", self.port)
    }
}
